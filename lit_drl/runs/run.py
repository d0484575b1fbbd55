"""A whole run: folder, evaluation, checkpoints, tracking and progress around a Lightning Trainer."""

import dataclasses
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint

from lit_drl.algorithms.base import Algorithm
from lit_drl.data.module import RLDataModule
from lit_drl.errors import TrainingError, UsageError, whole
from lit_drl.recipes import plain, recipe_of
from lit_drl.runs.checkpoints import LAST, AtomicCheckpointIO, SaveLast
from lit_drl.runs.evaluation import Evaluate, Evaluation
from lit_drl.runs.folder import CONFIG, claim_folder, release_folder, write_records
from lit_drl.runs.interrupts import StopOnSignal
from lit_drl.runs.progress import FrameProgress
from lit_drl.runs.tracking import Tracker

log = logging.getLogger(__name__)


def train(
    model: Algorithm,
    data: RLDataModule,
    *,
    run_dir: str | Path | None = None,
    evaluation: Evaluation | None = None,
    threads: int | None = None,
    **trainer_settings: Any,
) -> Path:
    """Trains as `lit-drl fit` does, and returns the run folder.

    Args:
        model: The algorithm.
        data: The env and its data settings.
        run_dir: An empty or new folder for the run. Default: a new one under runs/.
        evaluation: How the policy is evaluated along the way.
        threads: CPU threads. Default: 1 for a small network, otherwise torch's choice.
        **trainer_settings: Passed to `lightning.Trainer`. Loggers and callbacks join the run's own.
    """
    return Run(model, data, run_dir, evaluation or Evaluation(), threads, trainer_settings).fit()


class Run:
    """Checks everything that it can when it is made; `fit` is the first to touch the disk."""

    def __init__(
        self,
        model: Algorithm,
        data: RLDataModule,
        run_dir: str | Path | None,
        evaluation: Evaluation,
        threads: int | None,
        trainer_settings: dict[str, Any],
    ) -> None:
        self.model, self.data, self.run_dir, self.evaluation = model, data, run_dir, evaluation
        self.trainer_settings = dict(trainer_settings)
        with _threads(1):
            data.connect(model)
        suitable = torch.get_num_threads() if model.has_large_updates(data.plan) else 1
        self.threads = suitable if threads is None else whole("threads", threads)
        with _quiet_libraries():
            model.check_trainer(self._trainer([], []))
        seed = os.environ.get("PL_GLOBAL_SEED")
        self.config = {
            "seed_everything": int(seed) if seed else False,
            "threads": threads,
            "model": recipe_of(model),
            "data": data.describe(),
            "evaluation": dataclasses.asdict(evaluation),
            "trainer": plain(trainer_settings),
        }

    def fit(self) -> Path:
        folder = claim_folder(self.run_dir, f"{type(self.model).__name__}-{self.data.recipe.name}")
        with _quiet_libraries(), _threads(self.threads):
            loggers = self._start_records(folder)
            signals = StopOnSignal()
            evaluate = Evaluate(self.evaluation, self.data, folder, signals) if self.evaluation.episodes else None
            callbacks: list[Callback] = [signals, SaveLast(folder), *([evaluate] if evaluate else [])]
            if self.trainer_settings.get("enable_progress_bar") is not False:
                callbacks.append(FrameProgress(self.data.total_frames, evaluate))
            log.info(f"Training {type(self.model).__name__} on {self.data.recipe.name} in {folder}")
            try:
                self._trainer(loggers, callbacks, folder).fit(self.model, self.data)
            except TrainingError as error:
                kept = sorted((folder / LAST).parent.glob("*.ckpt"), key=os.path.getmtime)
                raise TrainingError(f"{error} The last good checkpoint is {kept[-1]}." if kept else error) from error
        if evaluate and evaluate.best:
            best, target = evaluate.best, self.evaluation.target_return
            reached = target is not None and best.mean_return >= target
            why = ", which reaches evaluation.target_return and ends the run" if reached else ""
            log.info(f"Best evaluation: {best.mean_return:.4g} at frame {best.frames:,}{why}")
        log.info(f"The run is in {folder}")
        signals.pass_on()
        return folder

    def _start_records(self, folder: Path) -> list[Tracker]:
        tracker = None
        if self.trainer_settings.get("logger") is not False:
            try:
                tracker = Tracker(self.data.recipe.name, folder.resolve().name)
            except UsageError:
                release_folder(folder)
                raise
        write_records(folder, self.config, tracker.run_id if tracker else None)
        if tracker is None:
            return []
        tracker.log_config(self.config, folder / CONFIG)
        return [tracker]

    def _trainer(self, loggers: list[Tracker], callbacks: list[Callback], folder: Path | None = None) -> Trainer:
        given = self.trainer_settings
        defaults: dict[str, Any] = {
            "devices": 1,
            "enable_checkpointing": _has_checkpointer(given.get("callbacks")),
            "enable_model_summary": False,
            "default_root_dir": folder,
        }
        joined: dict[str, Any] = {
            "logger": [*loggers, *_listed(given.get("logger"))] or False,
            "callbacks": [*callbacks, *_listed(given.get("callbacks"))],
            "plugins": [AtomicCheckpointIO(), *_listed(given.get("plugins"))],
        }
        try:
            return Trainer(**defaults | given | joined)
        except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
            raise UsageError(f"The trainer's settings do not work here: {error}") from error


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _has_checkpointer(callbacks: Any) -> bool:
    return any(isinstance(callback, Checkpoint) for callback in _listed(callbacks))


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Hides Lightning's start-up notes."""
    levels = {logging.getLogger(name): logging.ERROR for name in ("lightning.pytorch", "lightning.fabric")}
    before = {logger: logger.level for logger in levels}
    try:
        for logger, level in levels.items():
            logger.setLevel(level)
        yield
    finally:
        for logger, level in before.items():
            logger.setLevel(level)
