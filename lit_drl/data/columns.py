"""How the replay keeps one input of the policy, before and after each step.

Steps are numbered from the start of the run, and step t lives in row t modulo the number of rows.
"""

import math

import numpy as np


class PlainColumn:
    """Keeps both observations of every step."""

    def __init__(self, rows: int, envs: int, shape: tuple[int, ...], dtype: type[np.generic]) -> None:
        self._before, self._after = np.empty((2, rows, envs, *shape), dtype)

    @staticmethod
    def bytes_per_step(shape: tuple[int, ...], dtype: type[np.generic]) -> int:
        return 2 * math.prod(shape) * np.dtype(dtype).itemsize

    def write(self, steps: np.ndarray, before: np.ndarray, after: np.ndarray, ages: np.ndarray) -> None:
        rows = steps % len(self._before)
        self._before[rows], self._after[rows] = before, after

    def before(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> np.ndarray:
        return take(self._before, steps, envs)

    def after(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> np.ndarray:
        return take(self._after, steps, envs)


class FrameColumn:
    """Keeps each frame once: the newest frame after every step, and each episode's first observation.

    The first observation is kept whole, so a stack comes back with whatever padding the env gave it.
    """

    def __init__(self, rows: int, envs: int, shape: tuple[int, ...], dtype: type[np.generic], depth: int) -> None:
        self._shape, self._depth = shape, depth
        self._frame_size = math.prod(shape) // depth
        self._frames = np.empty((rows + depth, envs, self._frame_size), dtype)  # the oldest step looks back
        self._first: dict[tuple[int, int], np.ndarray] = {}  # by (step, env), oldest first

    @staticmethod
    def bytes_per_step(shape: tuple[int, ...], dtype: type[np.generic], depth: int) -> int:
        return math.prod(shape) // depth * np.dtype(dtype).itemsize

    def write(self, steps: np.ndarray, before: np.ndarray, after: np.ndarray, ages: np.ndarray) -> None:
        stacked = (*ages.shape, self._depth, self._frame_size)
        self._frames[steps % len(self._frames)] = after.reshape(stacked)[:, :, -1]
        for row, env in zip(*(ages == 0).nonzero(), strict=True):
            self._first[int(steps[row]), int(env)] = before.reshape(stacked)[row, env].copy()
        while self._first and (oldest := next(iter(self._first)))[0] <= steps[-1] - len(self._frames):
            del self._first[oldest]

    def before(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> np.ndarray:
        stacks = take(self._frames, steps[:, None] + np.arange(-self._depth, 0), envs[:, None])
        for index in (ages < self._depth).nonzero()[0]:
            age = ages[index]
            stacks[index, : self._depth - age] = self._first[steps[index] - age, envs[index]][age:]
        return stacks.reshape(len(steps), *self._shape)

    def after(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> np.ndarray:
        return self.before(steps + 1, envs, ages + 1)


def take(ring: np.ndarray, steps: np.ndarray, envs: np.ndarray) -> np.ndarray:
    """ring[steps % rows, envs], by the fastest route that NumPy has."""
    rows, count, *shape = ring.shape
    return ring.reshape(rows * count, *shape).take(steps % rows * count + envs, axis=0)
