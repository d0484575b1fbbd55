"""The replay: a TorchRL ReplayBuffer over a storage that knows about episodes and frames."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from tensordict import TensorDict
from torchrl.data import ReplayBuffer
from torchrl.data.replay_buffers import RandomSampler, RoundRobinWriter, Storage

from lit_drl.contracts import (
    ACTION,
    DISCOUNT,
    DONE,
    REWARD,
    STEP_COUNT,
    TERMINATED,
    Arrays,
    Key,
    ReplayPlan,
    next_key,
)
from lit_drl.data.collector import as_tensordict
from lit_drl.data.columns import FrameColumn, PlainColumn, take
from lit_drl.errors import UsageError
from lit_drl.objectives.returns import discounted_sums
from lit_drl.spaces import Spaces

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
STEP_KEYS: tuple[Key, ...] = (ACTION, REWARD, TERMINATED, DONE, STEP_COUNT)


class TransitionStorage(Storage):
    """The latest steps of each env. Index i is env i % envs, in row i // envs of a ring.

    A read gives the n-step transition that starts there. It stops early at an episode's end or at the
    newest step, and its discount is γᵏ for the k steps taken.
    """

    # TorchRL's MultiStep bootstraps past terminal states, and CatFrames never samples an episode's start.
    def __init__(self, spaces: Spaces, plan: ReplayPlan, compact: bool = True) -> None:
        self.envs, self.rows = plan.num_envs, _rows(plan)
        super().__init__(self.rows * self.envs, compilable=True)  # compilable: no locks between processes
        self.gamma, self.n_step = plan.gamma, plan.n_step
        self.steps_written = 0
        self._steps: Arrays = {}
        depths = _frame_depths(spaces) if compact else {}
        self._columns = {
            key: FrameColumn(self.rows, self.envs, *layout, depths[key])
            if key in depths
            else PlainColumn(self.rows, self.envs, *layout)
            for key, layout in spaces.layout.items()
        }

    def append(self, rollout: TensorDict) -> None:
        """Stores a rollout of shape [steps, envs] that carries on from the last."""
        steps = np.arange(self.steps_written, self.steps_written + len(rollout))
        for key in STEP_KEYS:
            values = rollout.get(key).numpy()
            if key not in self._steps:
                self._steps[key] = np.zeros((self.rows, *values.shape[1:]), values.dtype)
            self._steps[key][steps % self.rows] = values
        ages = rollout.get(STEP_COUNT).numpy()
        for key, column in self._columns.items():
            column.write(steps, rollout.get(key).numpy(), rollout.get(next_key(key)).numpy(), ages)
        self.steps_written += len(steps)

    def get(self, index: Any) -> TensorDict:
        index = np.asarray(index)
        rows, envs = np.divmod(index.ravel(), self.envs)
        newest = self.steps_written - 1
        first = newest - (newest - rows) % self.rows

        window = first + np.arange(self.n_step)[:, None]
        goes_on = ~take(self._steps[DONE], window, envs) & (window < newest)
        extra_steps = np.logical_and.accumulate(goes_on[:-1]).sum(0)
        last = first + extra_steps
        terminated = take(self._steps[TERMINATED], last, envs)
        batch: Arrays = {
            ACTION: take(self._steps[ACTION], first, envs),
            REWARD: discounted_sums(take(self._steps[REWARD], window, envs), np.float32(self.gamma) * goes_on)[0],
            TERMINATED: terminated,
            DISCOUNT: (self.gamma ** (extra_steps + 1) * ~terminated).astype(np.float32),
        }
        ages = take(self._steps[STEP_COUNT], first, envs)
        for key, column in self._columns.items():
            batch[key] = column.before(first, envs, ages)
            batch[next_key(key)] = column.after(last, envs, ages + extra_steps)
        return as_tensordict({key: a.reshape(index.shape + a.shape[1:]) for key, a in batch.items()}, index.shape)

    def __len__(self) -> int:
        return min(self.steps_written, self.rows) * self.envs


class RolloutWriter(RoundRobinWriter):
    """Writes whole rollouts, so that each env's steps stay in order."""

    def extend(self, rollout: TensorDict) -> torch.Tensor:
        start = self._storage.steps_written * self._storage.envs
        self._storage.append(rollout)
        return torch.arange(start, start + rollout.numel()) % self._storage.max_size


def make_replay(spaces: Spaces, plan: ReplayPlan, seed: int) -> ReplayBuffer:
    return ReplayBuffer(
        storage=TransitionStorage(spaces, plan),
        sampler=RandomSampler(),
        writer=RolloutWriter(compilable=True),
        collate_fn=lambda batch: batch,
        generator=torch.Generator().manual_seed(seed),
    )


def replay_bytes(spaces: Spaces, plan: ReplayPlan) -> int:
    """The size of a full replay, but for the first observation of each episode of images."""
    depths = _frame_depths(spaces)
    inputs = sum(
        FrameColumn.bytes_per_step(*layout, depths[key]) if key in depths else PlainColumn.bytes_per_step(*layout)
        for key, layout in spaces.layout.items()
    )
    action = 8 if spaces.choices else 4 * spaces.action_size
    reward_flags_and_count = 4 + 2 + 8
    return _rows(plan) * plan.num_envs * (inputs + action + reward_flags_and_count)


def check_replay_fits(spaces: Spaces, plan: ReplayPlan) -> None:
    needed, available = replay_bytes(spaces, plan), _available_memory()
    if needed > available:
        raise UsageError(
            f"A replay of {plan.replay_size:,} frames needs {needed / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB "
            f"of memory is available. Set data.replay_size below {plan.replay_size * available // needed:,}."
        )


def _available_memory() -> int:
    """psutil sees the whole host, also from inside a container."""
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    available = psutil.virtual_memory().available
    return available if limit == "max" else min(available, int(limit))


def _rows(plan: ReplayPlan) -> int:
    return math.ceil(plan.replay_size / plan.num_envs)


def _frame_depths(spaces: Spaces) -> dict[Key, int]:
    return {leaf.key: spaces.frame_stack for leaf in spaces.leaves if leaf.image_axes}
