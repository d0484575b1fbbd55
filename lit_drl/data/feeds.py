"""Feeds: the training loader, which turns a collector's rollouts into batches of experience."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from tensordict import TensorDict

from lit_drl.acting.uniform import UniformActions
from lit_drl.contracts import DataPlan, Experience, ReplayPlan
from lit_drl.data.collector import Collector
from lit_drl.data.replay import make_replay

# Many minibatches are gathered in one call, up to about this size.
STACK_BYTES = 8_000_000


class Feed:
    """Sized, and no DataLoader: Lightning would otherwise fetch ahead, with a policy one step stale."""

    def __init__(self, collector: Collector, plan: DataPlan, frames: int, total_frames: int) -> None:
        self.collector, self.plan, self.frames, self.total_frames = collector, plan, frames, total_frames
        layout = collector.envs.spaces.layout.values()
        frame_bytes = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout)
        self._stack_height = max(STACK_BYTES // (frame_bytes * plan.batch_size), 1)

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
        super().__init__(collector, plan, frames, total_frames)
        spaces = collector.envs.spaces
        self.replay = make_replay(spaces, plan, seed)
        self._learning_starts = frames + plan.learning_starts
        self._learned = collector.behaviour
        # A run that goes on from a checkpoint refills its replay with the policy it has.
        self._warm_up = self._learned if frames else UniformActions(spaces, np.random.default_rng(seed))

    def _next(self) -> Experience:
        self.collector.behaviour = self._warm_up if self.frames < self._learning_starts else self._learned
        steps_left = math.ceil((self.total_frames - self.frames) / self.plan.num_envs)
        rollout = self.collector.collect(min(self.plan.rollout_steps, steps_left))
        self.replay.extend(rollout)
        updates = self._updates_by(self.frames + rollout.numel()) - self._updates_by(self.frames)
        return Experience(rollout, *self.collector.take_records(), updates, partial(self._sample, updates))

    def _updates_by(self, frames: int) -> int:
        return int(max(frames - self._learning_starts, 0) / self.plan.frames_per_update)

    def _sample(self, updates: int, _: Any) -> Iterator[TensorDict]:
        for done in range(0, updates, self._stack_height):
            height = min(self._stack_height, updates - done)
            yield self.replay.sample(height * self.plan.batch_size).reshape(height, self.plan.batch_size)
