"""How the replay keeps one input of the policy, before and after each step."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lit_drl.data.rings import Ring

MakeRing = Callable[[int, int, tuple[int, ...], Any], Ring]


class PlainColumn:
    """Keeps both observations of every step."""

    def __init__(self, ring: MakeRing, rows: int, envs: int, shape: tuple[int, ...], dtype: Any) -> None:
        self._before, self._after = ring(rows, envs, shape, dtype), ring(rows, envs, shape, dtype)

    @staticmethod
    def bytes_per_step(shape: tuple[int, ...], dtype: Any) -> int:
        return 2 * math.prod(shape) * np.dtype(dtype).itemsize

    def write(self, stop: int, before: np.ndarray, after: np.ndarray, ages: np.ndarray) -> None:
        self._before.write(stop, before)
        self._after.write(stop, after)

    def before(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> Any:
        return self._before.take(steps, envs)

    def after(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> Any:
        return self._after.take(steps, envs)

    def piece(self, start: int, stop: int, written: int) -> dict[str, np.ndarray]:
        return {"before": self._before.span(start, stop, written), "after": self._after.span(start, stop, written)}

    def load_piece(self, stop: int, piece: dict[str, np.ndarray]) -> None:
        self._before.write(stop, piece["before"])
        self._after.write(stop, piece["after"])


class FrameColumn:
    """Keeps each frame once: the newest frame after every step, and each episode's first observation.

    The first observation is kept whole, so a stack comes back with whatever padding the env gave it.
    """

    def __init__(self, ring: MakeRing, rows: int, envs: int, shape: tuple[int, ...], dtype: Any, depth: int) -> None:
        self._shape, self._dtype, self._depth = shape, dtype, depth
        self._frame_size = math.prod(shape) // depth
        self._frames = ring(rows + depth, envs, (self._frame_size,), dtype)  # the oldest step looks back
        self._first: dict[tuple[int, int], np.ndarray] = {}  # by (step, env), oldest first

    @staticmethod
    def bytes_per_step(shape: tuple[int, ...], dtype: Any, depth: int) -> int:
        return math.prod(shape) // depth * np.dtype(dtype).itemsize

    def write(self, stop: int, before: np.ndarray, after: np.ndarray, ages: np.ndarray) -> None:
        stacked = (*ages.shape, self._depth, self._frame_size)
        self._frames.write(stop, after.reshape(stacked)[:, :, -1])
        for row, env in zip(*(ages == 0).nonzero(), strict=True):
            self._first[stop - len(ages) + int(row), int(env)] = before.reshape(stacked)[row, env].copy()
        self._forget_before(stop - self._frames.rows)

    def before(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> Any:
        stacks = self._frames.take(steps[:, None] + np.arange(-self._depth, 0), envs[:, None])
        for index in (ages < self._depth).nonzero()[0]:
            age = ages[index]
            stacks[index, : self._depth - age] = self._frames.native(self._first[steps[index] - age, envs[index]][age:])
        return stacks.reshape(len(steps), *self._shape)

    def after(self, steps: np.ndarray, envs: np.ndarray, ages: np.ndarray) -> Any:
        return self.before(steps + 1, envs, ages + 1)

    def piece(self, start: int, stop: int, written: int) -> dict[str, np.ndarray]:
        places = [place for place in self._first if start <= place[0] < stop]
        return {
            "frames": self._frames.span(start, stop, written),
            "places": np.array(places, np.int64),
            "firsts": np.array([self._first[place] for place in places], self._dtype),
        }

    def load_piece(self, stop: int, piece: dict[str, np.ndarray]) -> None:
        self._frames.write(stop, piece["frames"])
        self._first |= zip(map(tuple, piece["places"].tolist()), map(np.copy, piece["firsts"]), strict=True)
        self._forget_before(stop - self._frames.rows)

    def _forget_before(self, step: int) -> None:
        while self._first and (oldest := next(iter(self._first)))[0] < step:
            del self._first[oldest]
