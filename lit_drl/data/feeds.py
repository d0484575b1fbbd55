"""Feeds: the training loader, which turns a collector's rollouts into batches of experience."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from tensordict import TensorDict

from lit_drl.acting.uniform import UniformActions
from lit_drl.contracts import DataPlan, Experience, ReplayPlan, RolloutPlan
from lit_drl.data.collector import Collector
from lit_drl.data.replay import make_replay

# Many minibatches are gathered in one call, up to about this size.
STACK_BYTES = 8_000_000
TRAINING_SEEDS = (2**20, 2**30)  # above the seeds that evaluation uses


class Feed:
    """Sized, and no DataLoader: Lightning would otherwise fetch ahead, with a policy one step stale."""

    def __init__(self, collector: Collector, plan: DataPlan, frames: int, total_frames: int, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.collector, self.plan, self.frames, self.total_frames = collector, plan, frames, total_frames
        layout = collector.envs.spaces.layout.values()
        frame_bytes = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout)
        self._stack_height = max(STACK_BYTES // (frame_bytes * plan.frames_per_minibatch), 1)

    def __len__(self) -> int:
        return math.ceil(self.total_frames / (self.plan.num_envs * self.plan.rollout_steps))

    def __iter__(self) -> Iterator[Experience]:
        while self.frames < self.total_frames:
            experience = self._next()
            self.frames += experience.rollout.numel()
            yield experience

    def _next(self) -> Experience:
        raise NotImplementedError


class ReplayFeed(Feed):
    """Acts at random until `learning_starts` frames are stored, then updates at a steady rate."""

    plan: ReplayPlan

    def __init__(self, collector: Collector, plan: ReplayPlan, frames: int, total_frames: int, seed: int) -> None:
        super().__init__(collector, plan, frames, total_frames, seed)
        spaces = collector.envs.spaces
        self.replay = make_replay(spaces, plan, seed)
        self._learning_starts = frames + plan.learning_starts
        self._learned = collector.behaviour
        # A run that goes on from a checkpoint refills its replay with the policy it has.
        self._warm_up = self._learned if frames else UniformActions(spaces, self.rng)

    def _next(self) -> Experience:
        self.collector.behaviour = self._warm_up if self.frames < self._learning_starts else self._learned
        steps_left = math.ceil((self.total_frames - self.frames) / self.plan.num_envs)
        rollout = self.collector.collect(min(self.plan.rollout_steps, steps_left))
        self.replay.extend(rollout)
        updates = self._updates_by(self.frames + rollout.numel()) - self._updates_by(self.frames)
        return Experience(rollout, *self.collector.take_records(), lambda _: (updates, self._sample(updates)))

    def _updates_by(self, frames: int) -> int:
        return int(max(frames - self._learning_starts, 0) / self.plan.frames_per_update)

    def _sample(self, updates: int) -> Iterator[TensorDict]:
        for done in range(0, updates, self._stack_height):
            height = min(self._stack_height, updates - done)
            yield self.replay.sample(height * self.plan.batch_size).reshape(height, self.plan.batch_size)


class RolloutFeed(Feed):
    """Every sample is used once per epoch. Minibatches share out a remainder, so none is tiny."""

    plan: RolloutPlan

    def _next(self) -> Experience:
        rollout = self.collector.collect(self.plan.rollout_steps)
        return Experience(rollout, *self.collector.take_records(), self._minibatches)

    def _minibatches(self, samples: TensorDict) -> tuple[int, Iterator[TensorDict]]:
        count = min(max(samples.numel() // self.plan.frames_per_minibatch, 1), len(samples))
        return count * self.plan.epochs, self._stacks(samples, count)

    def _stacks(self, samples: TensorDict, count: int) -> Iterator[TensorDict]:
        size, larger = divmod(len(samples), count)
        for _ in range(self.plan.epochs):
            if count == 1:
                yield samples.unsqueeze(0)
                continue
            order = torch.from_numpy(self.rng.permutation(len(samples)))
            split = larger * (size + 1)
            for rows in order[:split].view(larger, size + 1), order[split:].view(count - larger, size):
                for start in range(0, len(rows), self._stack_height):
                    yield _gather(samples, rows[start : start + self._stack_height])


class EpisodeFeed(Feed):
    """Whole episodes of the current policy."""

    def __len__(self) -> int:
        return self.total_frames  # a bound; frames end the run

    def _next(self) -> Experience:
        rollout = self.collector.collect(self.plan.rollout_steps, until_all_end=True)
        records = self.collector.take_records()
        if self.plan.num_envs > 1 and len(rollout) < self.plan.rollout_steps:
            self.collector.set_seed(int(self.rng.integers(*TRAINING_SEEDS)))  # drops episodes begun meanwhile
        return Experience(rollout, *records, lambda samples: (1, iter([samples.unsqueeze(0)])))


class StreamFeed(Feed):
    """The algorithm has learned from each step by the time that it gets the rollout."""

    def _next(self) -> Experience:
        steps_left = math.ceil((self.total_frames - self.frames) / self.plan.num_envs)
        rollout = self.collector.collect(min(self.plan.rollout_steps, steps_left))
        return Experience(rollout, *self.collector.take_records(), lambda _: (0, iter(())))


def _gather(samples: TensorDict, rows: torch.Tensor) -> TensorDict:
    """samples[rows], by whole rows: indexing a tensor copies it element by element."""
    leaves = samples.items(include_nested=True, leaves_only=True)
    picked = {key: values.index_select(0, rows.flatten()).unflatten(0, rows.shape) for key, values in leaves}
    return TensorDict(picked, (*rows.shape, *samples.shape[1:]))
