"""Sequences from the replay, for recurrent networks."""

from typing import Any

import numpy as np

from lit_drl.contracts import DONE, IS_INIT, MEMORY, STEP_COUNT, STEPS_AHEAD, WEIGHT, Key, ReplayPlan
from lit_drl.data.storage import TransitionStorage
from lit_drl.spaces import Spaces

LARGEST_SHARE = 0.9  # of a sequence's priority, from its largest error; the rest is from its mean


class SequenceStorage(TransitionStorage):
    """A read gives a sequence that covers the step, as in R2D2 (Kapturowski et al., 2019).

    An episode's sequences start at its first step and overlap by half. Each has the burn-in, then the steps
    to learn from, then `n_step` more to bootstrap from. `WEIGHT` marks the steps to learn from, which stop
    at the episode's end; its last observation fills the rest.
    """

    def __init__(self, spaces: Spaces, plan: ReplayPlan, **settings: Any) -> None:
        super().__init__(spaces, plan, **settings)
        assert plan.sequences
        self.length, self.burn_in, self._memory_size = plan.sequences
        self._stride = max(self.length // 2, 1)

    def priorities_of(self, index: np.ndarray, errors: np.ndarray, batch: Any) -> tuple[np.ndarray, np.ndarray]:
        """Every step that leads to a sequence takes its priority."""
        learned = batch[WEIGHT].numpy().reshape(len(index), -1) > 0
        errors = errors.reshape(learned.shape) * learned
        priorities = LARGEST_SHARE * errors.max(1) + (1 - LARGEST_SHARE) * errors.sum(1) / learned.sum(1)
        steps, envs = self._locate(index)
        first = self._first_steps(steps, envs)
        peers = np.minimum(first[:, None] + np.arange(self._stride), self.steps_written - 1)
        same = self._first_steps(peers, envs[:, None]) == first[:, None]
        return (peers % self.rows * self.envs + envs[:, None])[same], priorities.repeat(same.sum(1))

    def _first_steps(self, steps: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return np.maximum(steps - self._steps[STEP_COUNT].take(steps, envs) % self._stride, self.oldest)

    def _read(self, steps: np.ndarray, envs: np.ndarray) -> dict[Key, Any]:
        first, newest = self._first_steps(steps, envs)[:, None], self.steps_written - 1
        offsets = np.arange(-self.burn_in, self.length + self.n_step)
        wanted, shape = first + offsets, (len(first), len(offsets))
        ends = (self._steps[DONE].take(wanted, envs[:, None]) | (wanted >= newest)) & (offsets >= 0)
        ends[:, -1] = True
        last = first + offsets[ends.argmax(1), None]
        stored, each_env, beyond = wanted.clip(self.oldest, last).ravel(), envs.repeat(len(offsets)), wanted > last

        batch, extra_steps = self._returns(stored, each_env)
        batch[STEPS_AHEAD] = extra_steps + 1
        ages = self._steps[STEP_COUNT].take(stored, each_env)
        batch |= {key: column.before(stored, each_env, ages) for key, column in self._columns.items()}
        batch = {key: values.reshape(*shape, *values.shape[1:]) for key, values in batch.items()}
        ages = ages.reshape(shape)
        for key, column in self._columns.items():
            batch[key][beyond] = column.after(last[:, 0], envs, ages[:, -1])[beyond.nonzero()[0]]
        lost_past = (wanted <= self.oldest) & (wanted[:, :1] < self.oldest)
        batch[IS_INIT] = ((ages == 0) & ~beyond) | lost_past
        batch[WEIGHT] = ((offsets >= 0) & (offsets < self.length) & ~beyond).astype(np.float32)
        if MEMORY not in batch:
            batch[MEMORY] = np.zeros((*shape, self._memory_size), np.float32)
        return batch
