"""The loops of the tree search, compiled by Numba. Arrays are [tree, node] or [tree, node, move], and node 0 is a root.

Importing Numba takes long, so this file is imported when a search first runs.
"""

import numpy as np
from numba import njit


@njit(cache=True)
def descend(
    child: np.ndarray,
    prior: np.ndarray,
    visits: np.ndarray,
    total: np.ndarray,
    turn: np.ndarray,
    c_puct: float,
    like_parent: bool,
    nodes: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Follows the highest Q + U to a move without a node, or to a finished game, whose move is -1."""
    for tree in range(len(nodes)):
        nodes[tree] = 0
        while turn[tree, nodes[tree]] != 0:
            node = nodes[tree]
            side, scale = turn[tree, node], c_puct * np.sqrt(visits[tree, node])
            unvisited = side * total[tree, node] / visits[tree, node] if like_parent else 0.0
            best = -np.inf
            for move in range(prior.shape[2]):
                share, below = prior[tree, node, move], child[tree, node, move]
                if share >= 0:
                    count = visits[tree, below] if below > 0 else 0
                    value = side * total[tree, below] / count if below > 0 else unvisited
                    score = value + scale * share / (1 + count)
                    if score > best:
                        best = score
                        moves[tree] = move
            if child[tree, node, moves[tree]] == 0:
                break
            nodes[tree] = child[tree, node, moves[tree]]
            moves[tree] = -1


@njit(cache=True)
def back_up(parent: np.ndarray, visits: np.ndarray, total: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> None:
    for tree in range(len(leaves)):
        node = leaves[tree]
        while node >= 0:
            visits[tree, node] += 1
            total[tree, node] += values[tree]
            node = parent[tree, node]


@njit(cache=True)
def mark_subtree(parent: np.ndarray, top: int, kept: np.ndarray) -> None:
    """For one tree. A node's number is above its parent's."""
    kept[top] = True
    for node in range(top + 1, len(kept)):
        kept[node] = kept[parent[node]]
