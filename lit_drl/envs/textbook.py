"""The tasks of Sutton and Barto (2nd edition) and of the papers on temporal-difference learning."""

import math
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformObservation

from lit_drl.envs.table import Table, TableEnv
from lit_drl.errors import in_range, whole

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
BAIRD_FEATURES = [[2.0 * (i == state) for i in range(7)] + [1.0] for state in range(6)] + [[0.0] * 6 + [1.0, 2.0]]
BOYAN_FEATURES = [[max(1 - abs(state - peak) / 4, 0.0) for peak in (12, 8, 4, 0)] for state in range(13)]


def _grid(height: int, width: int, goals: Collection[int], walls: Collection[int], step: float, goal: float) -> Table:
    """Cells count along the rows. A move pays `goal` if it reaches one, and otherwise `step`."""
    table: Table = {}
    for cell in range(height * width):
        table[cell] = {}
        for action, (down, right) in enumerate(MOVES):
            row, column = cell // width + down, cell % width + right
            reached = row * width + column
            if not (0 <= row < height and 0 <= column < width) or reached in walls:
                reached = cell
            outcome = (1.0, reached, goal if reached in goals else step, reached in goals)
            table[cell][action] = [(1.0, cell, 0.0, True) if cell in goals else outcome]
    return table


def gridworld() -> gym.Env:
    """Example 4.1: a 4×4 grid where each move costs 1, until the first or the last corner."""
    return TableEnv(_grid(4, 4, {0, 15}, (), step=-1.0, goal=-1.0), list(range(1, 15)))


def dyna_maze() -> gym.Env:
    """Example 8.1: a 6×9 maze that pays 1 at its goal."""
    return TableEnv(_grid(6, 9, {8}, {11, 20, 29, 41, 7, 16, 25}, step=0.0, goal=1.0), [18])


def random_walk(states: int = 19) -> gym.Env:
    """Example 7.1: a row of states. Action 0 moves left and 1 right, and the two exits pay -1 and 1."""
    states = whole("states", states)

    def move(state: int, by: int) -> tuple[float, int, float, bool]:
        return (1.0, state + by, 0.0, False) if 0 <= state + by < states else (1.0, state, float(by), True)

    return TableEnv({state: {0: [move(state, -1)], 1: [move(state, 1)]} for state in range(states)}, [states // 2])


def baird() -> gym.Env:
    """Figure 11.1: action 0 leads to any of six upper states, and action 1 to the seventh. Nothing pays or ends."""
    choices = {0: [(1 / 6, upper, 0.0, False) for upper in range(6)], 1: [(1.0, 6, 0.0, False)]}
    return TableEnv(dict.fromkeys(range(7), choices), list(range(7)))


def a_split() -> gym.Env:
    """Example 11.2: A leads to B, which pays 1, or to C, which pays 0."""
    split = [(0.5, 1, 0.0, False), (0.5, 2, 0.0, False)]
    return TableEnv({0: {0: split}, 1: {0: [(1.0, 1, 1.0, True)]}, 2: {0: [(1.0, 2, 0.0, True)]}}, [0])


def tsitsiklis_van_roy(exit_chance: float = 0.01) -> gym.Env:
    """Example 11.1: the first state leads to the second, which repeats until the episode ends. Nothing pays."""
    exit_chance = in_range("exit_chance", exit_chance, 0, 1)
    repeat = [(1 - exit_chance, 1, 0.0, False), (exit_chance, 1, 0.0, True)]
    return TableEnv({0: {0: [(1.0, 1, 0.0, False)]}, 1: {0: repeat}}, [0])


def boyan_chain() -> gym.Env:
    """Boyan (1999): from state 12, steps of one or two lead down to 0. State s is worth -2s."""
    table: Table = {0: {0: [(1.0, 0, 0.0, True)]}, 1: {0: [(1.0, 0, -2.0, False)]}}
    table |= {state: {0: [(0.5, state - by, -3.0, False) for by in (1, 2)]} for state in range(2, 13)}
    return TableEnv(table, [12])


def short_corridor() -> gym.Env:
    """Example 13.1: three states that look alike. Action 1 moves right and 0 left, but the second swaps them."""
    moves = {0: (0, 1), 1: (2, 0), 2: (1, 3)}
    table = {s: {a: [(1.0, min(to, 2), -1.0, to == 3)] for a, to in enumerate(moves[s])} for s in moves}
    return TransformObservation(TableEnv(table, [0]), lambda _: np.zeros(1, np.float32), Box(0, 1, (1,)))


class MaximizationBias(TableEnv):
    """Example 6.7: action 1 ends the episode; action 0 leads to a choice of bets that each pay N(-0.1, 1)."""

    def __init__(self, bets: int = 10) -> None:
        first = {0: [(1.0, 1, 0.0, False)], 1: [(1.0, 0, 0.0, True)]}
        super().__init__({0: first, 1: {bet: [(1.0, 1, -0.1, True)] for bet in range(whole("bets", bets))}}, [0])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        noise = self.np_random.normal() if self.state else 0.0
        state, reward, *rest = super().step(action)
        return state, reward + noise, *rest  # type: ignore[return-value]


class PoleBalancing(gym.Env):
    """Lagoudakis and Parr (2003): noisy pushes of -50, 0 or 50 N keep a pole up. Its fall costs 1."""

    observation_space = Box(np.float32([-math.pi, -np.inf]), np.float32([math.pi, np.inf]))  # type: ignore[arg-type]
    action_space = Discrete(3)
    POLE_MASS, TOTAL_MASS, LENGTH, SECONDS = 2.0, 10.0, 0.5, 0.1

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.angle, self.speed = self.np_random.uniform(-0.1, 0.1, 2).tolist()
        return np.array([self.angle, self.speed], np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        push = (50 * (int(action) - 1) + 20 * self.np_random.random() - 10) / self.TOTAL_MASS
        lever = self.POLE_MASS * self.LENGTH / self.TOTAL_MASS
        sin, cos = math.sin(self.angle), math.cos(self.angle)
        torque = 9.8 * sin - lever * self.speed**2 * sin * cos - cos * push
        self.angle += self.SECONDS * self.speed
        self.speed += self.SECONDS * torque / (4 * self.LENGTH / 3 - lever * cos**2)
        fell = abs(self.angle) > math.pi / 2
        return np.array([self.angle, self.speed], np.float32), -float(fell), fell, False, {}


# The limits end the episodes of a policy that goes in circles.
for _name, _maker, _limit in (
    ("Gridworld", "gridworld", 1000),
    ("DynaMaze", "dyna_maze", 10_000),
    ("RandomWalk", "random_walk", 10_000),
    ("Baird", "baird", 10_000),
    ("ASplit", "a_split", 2),
    ("TsitsiklisVanRoy", "tsitsiklis_van_roy", 10_000),
    ("BoyanChain", "boyan_chain", 13),
    ("ShortCorridor", "short_corridor", 1000),
    ("MaximizationBias", "MaximizationBias", 2),
    ("PoleBalancing", "PoleBalancing", 3000),
):
    gym.register(f"lit_drl/{_name}-v0", f"{__name__}:{_maker}", max_episode_steps=_limit)
