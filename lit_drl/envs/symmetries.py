"""The turns and reflections of a board that leave a game's rules as they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Symmetries:
    """Under symmetry k, cell i shows what cell `cells[k, i]` held, and move i stands for move `moves[k, i]`.

    Symmetry 0 changes nothing.
    """

    cells: np.ndarray
    moves: np.ndarray

    @classmethod
    def none(cls, board: tuple[int, ...], moves: int) -> Self:
        return cls(_grid(board).reshape(1, -1), np.arange(moves)[None])

    @classmethod
    def of_columns(cls, board: tuple[int, ...], moves: int) -> Self:
        """The mirror image, where a move is a column."""
        grid, columns = _grid(board), np.arange(moves)
        return cls(np.stack([grid.ravel(), grid[:, ::-1].ravel()]), np.stack([columns, columns[::-1]]))

    @classmethod
    def of_square(cls, board: tuple[int, ...], moves: int) -> Self:
        """All eight, where a move is a cell. Further moves, such as a pass, stay."""
        grid = _grid(board)
        cells = np.stack([np.rot90(side, turns).ravel() for side in (grid, grid.T) for turns in range(4)])
        return cls(cells, np.hstack([cells, np.tile(np.arange(grid.size, moves), (8, 1))]))

    def __len__(self) -> int:
        return len(self.cells)

    def board(self, planes: np.ndarray, symmetry: int) -> np.ndarray:
        """[batch, planes, height, width] under a symmetry."""
        return planes.reshape(*planes.shape[:2], -1).take(self.cells[symmetry], -1).reshape(planes.shape)

    def per_move(self, values: np.ndarray, symmetry: int) -> np.ndarray:
        """[batch, moves] under a symmetry."""
        return values.take(self.moves[symmetry], -1)

    def per_move_undone(self, values: np.ndarray, symmetry: int) -> np.ndarray:
        return values.take(self.moves[symmetry].argsort(), -1)


def _grid(board: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(board)).reshape(board)
