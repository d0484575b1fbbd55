"""The feed of the algorithms that learn from a replay."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tensordict import TensorDict

from lit_drl.acting.uniform import UniformActions
from lit_drl.contracts import Experience, Learner, ReplayPlan
from lit_drl.data.collector import Collector
from lit_drl.data.feeds import Feed
from lit_drl.data.replay import make_replay
from lit_drl.data.replay_files import ReplayFiles

log = logging.getLogger(__name__)


class ReplayFeed(Feed):
    """Acts at random until `learning_starts` frames are stored, then updates at a steady rate."""

    plan: ReplayPlan

    def __init__(
        self,
        collector: Collector,
        plan: ReplayPlan,
        learner: Learner,
        total_frames: int,
        seed: int,
        device: torch.device | None = None,
    ) -> None:
        super().__init__(collector, plan, learner, total_frames, seed)
        self._generator = torch.Generator().manual_seed(seed)
        self.replay = make_replay(collector.spaces, plan, self._generator, device)
        self.files: ReplayFiles | None = None  # without them, the replay is saved inside the checkpoint
        self.learning_starts = self.frames + plan.learning_starts
        self._learned, self._uniform = collector.behaviour, UniformActions(collector.spaces, self.rng)
        self._starts_at_random = not (self.frames or learner.pretrained)

    def rank_state(self) -> dict[str, Any]:
        return super().rank_state() | {
            "sampler": self._generator.get_state(),
            "learning_starts": self.learning_starts,
            "starts_at_random": self._starts_at_random,
        }

    def load_rank_state(self, state: dict[str, Any]) -> None:
        super().load_rank_state(state)
        self._generator.set_state(state["sampler"])

    def replay_state(self) -> dict[str, Any] | None:
        """The replay itself, or else the list of its files if those are up to date."""
        storage = self.replay.storage
        if self.files is None:
            return {"pieces": list(storage.pieces())}
        return {"files": self.files.index} if self.files.saved_steps == storage.steps_written else None

    def load_replay(self, state: dict[str, Any], checkpoint: Path) -> None:
        """Restores the replay on all ranks or on none, as they must start their updates together."""
        saved, files = state.get("replay"), ReplayFiles(checkpoint.parent, self.ranks.rank)
        (missing,) = self.ranks.totals(saved is None or not files.has(saved.get("files", ())))
        if saved is None or missing:
            log.warning(
                f"The replay of {checkpoint} was not kept, so it fills anew for {self.plan.learning_starts:,} frames."
            )
            return
        for piece in saved.get("pieces", ()):
            self.replay.storage.load_piece(piece)
        files.load(saved.get("files", ()), self.replay.storage)
        if self.files and self.files.folder.resolve() == files.folder.resolve():
            self.files = files
        self.learning_starts, self._starts_at_random = state["learning_starts"], state["starts_at_random"]

    def _next(self) -> Experience:
        at_random = self._starts_at_random and self.frames < self.learning_starts
        self.collector.behaviour = self._uniform if at_random else self._learned
        rollout = self._collect_up_to_the_end()
        self.replay.extend(rollout)
        updates = self._updates_by(self.frames + rollout.numel() * self.ranks.count) - self._updates_by(self.frames)
        return self._experience(rollout, lambda _: (updates, self._sample(updates)))

    def _updates_by(self, frames: int) -> int:
        return int(max(frames - self.learning_starts, 0) / (self.plan.frames_per_update * self.ranks.count))

    def _sample(self, updates: int) -> Iterator[TensorDict]:
        for done in range(0, updates, self._stack_height):
            height = min(self._stack_height, updates - done)
            yield self.replay.sample(height * self.plan.batch_size).reshape(height, self.plan.batch_size)
