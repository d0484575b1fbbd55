"""What all algorithms share: optimisation, target updates, counters, logging and checkpoints."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.acting.policy import Policy
from lit_drl.algorithms.settings import Settings
from lit_drl.algorithms.statistics import Statistics
from lit_drl.contracts import (
    CHECKPOINT_KEY,
    FORMAT_VERSION,
    Behaviour,
    DataPlan,
    DataSource,
    Experience,
    Tensors,
)
from lit_drl.engine.allocator import keep_freed_memory
from lit_drl.engine.capture import CaptureMode
from lit_drl.engine.precision import autocast, check_precision, compute_dtype
from lit_drl.engine.runner import Engine, GradientStep, unstack
from lit_drl.errors import TrainingError, UsageError
from lit_drl.objectives.targets import TargetUpdate
from lit_drl.recipes import recipe_of
from lit_drl.schedules import Schedule, Scheduled, value_at

LARGE_UPDATE = 10_000_000  # weights times batch size
# `auto` compiles only after many updates, so that a run which stops early never waits for it.
COMPILE_AT = {"asked": 2, "small": 25_000, "large": 5_000}
COUNTERS = ("frames", "updates", "last_update_frame", "schedule_frames")


@dataclass
class Objective:
    """A loss, and the parameters that descend it. Each has an optimiser of its own.

    Attributes:
        name: Its metrics are logged under this.
        loss: Maps a minibatch to per-sample values: the loss under `LOSS`, and anything worth logging.
        parameters: Only these receive its gradient.
        every: It takes a step on every n-th update.
        learning_rate: Its own, in place of the algorithm's.
    """

    name: str
    loss: Callable[[TensorDict], Tensors]
    parameters: Iterable[nn.Parameter]
    every: int = 1
    learning_rate: Schedule | None = None


class Algorithm(Settings):
    """The base of every algorithm. One `training_step` is one collection and all its updates.

    A subclass sets `action_spaces`, and defines `defaults`, `build_networks`, `data_plan` and `objectives`.
    """

    engine: Engine
    behaviour: Behaviour

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.automatic_optimization = False
        self.statistics = Statistics()
        self.frames = self.updates = self.last_update_frame = 0
        self.schedule_frames = 0  # the first run's total_frames, so that a longer run rewinds no schedule

    @abstractmethod
    def data_plan(self, total_frames: int) -> DataPlan:
        """The data that it learns from, with sizes that suit `self.spaces`."""

    @abstractmethod
    def objectives(self) -> list[Objective]:
        """The steps of one update, in order."""

    def target_updates(self) -> list[TargetUpdate]:
        return []

    def prepare(self, rollout: TensorDict) -> TensorDict:
        """What minibatches are cut from, for an algorithm that learns from its latest rollout."""
        return rollout

    def update(self, batch: Tensors) -> None:
        """One update, on one minibatch."""
        for objective, step in self._steps:
            if self.updates % objective.every == 0:
                self._step_metrics[objective.name].append(step(batch))

    def count_frames(self, experience: Experience) -> None:
        self.frames += experience.rollout.numel()

    def has_large_updates(self, plan: DataPlan) -> bool:
        """Whether an update's time goes to arithmetic, and not to the cost of each call."""
        weights = sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)
        return self.spaces.has_images or weights * plan.frames_per_minibatch >= LARGE_UPDATE

    @property
    def memory_size(self) -> int:
        return self.actor.memory_size

    def policy(self) -> Policy:
        """The policy, in fp32. It shares this algorithm's weights, on the device that they are on now."""
        capture = self.engine.mode.enabled if hasattr(self, "engine") else self.execution != "eager"
        engine = Engine(self.actor.eval(), self.device, CaptureMode(capture))
        greedy, sample = engine.behaviour(self.actor.greedy), engine.behaviour(self.actor.sample)
        return Policy(self.spaces, greedy, sample, self.memory_size, self.frames)

    @Settings.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Any) -> None:
        Settings.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if trainer and trainer.fit_loop.max_epochs is None:
            trainer.fit_loop.max_epochs = -1  # frames end the run; Lightning warns before any hook could say so

    def setup(self, stage: str) -> None:
        self.check_trainer(self.trainer)
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, DataSource):
            raise UsageError("An algorithm trains on an RLDataModule: trainer.fit(model, RLDataModule(env)).")
        self._data = data
        self.schedule_frames = self.schedule_frames or data.total_frames

    def check_trainer(self, trainer: Any) -> None:
        check_precision(trainer.precision)
        if trainer.world_size > 1:
            raise UsageError("Training on several devices is not supported. Set the trainer's devices to 1.")

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """Also readies the engine, as Lightning calls this once the weights are on their device."""
        keep_freed_memory()
        dtype = compute_dtype(self.trainer.precision, self.device)
        mode = CaptureMode(self.execution != "eager", self._compile_at(dtype))
        batch_dims = 2 if self.memory_size else 1  # a recurrent network learns from sequences
        self.engine = Engine(self, self.device, mode, dtype, batch_dims)
        self.behaviour = self.engine.behaviour(self.actor.explore)
        self._steps = [
            (
                goal,
                GradientStep(self.engine, goal.loss, self.make_optimizer(goal.parameters), self.max_grad_norm),
            )
            for goal in self.objectives()
        ]
        self._step_metrics: dict[str, list[Tensor]] = defaultdict(list)
        self._targets = self.target_updates()
        self.train()  # as Lightning expects until training starts
        return [step.optimizer for _, step in self._steps]

    def on_train_start(self) -> None:
        self.eval()  # a loss turns training mode on where it needs it
        self.statistics.restart(self.frames)
        self._log_every = min(math.ceil(self._data.total_frames / 100), 10_000)
        self._advance_schedules()

    def training_step(self, experience: Experience) -> None:
        updates_before = self.updates
        with autocast(self.device, torch.float32):  # the engine picks the precision of each part
            self._learn(experience)
            self.preprocessor.update(experience.rollout)  # last, so that updates see what the policy saw
        self.count_frames(experience)
        self._advance_schedules()
        self._account(experience)
        # Lightning's global_step, which its checkpoints go by, does not count raw optimisers.
        progress = self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        progress.total.completed += self.updates - updates_before
        if self.frames >= self._data.total_frames:
            self.trainer.should_stop = True

    def on_train_end(self) -> None:
        if self.frames > self.statistics.taken_at:
            self._log_statistics()

    def record(self, name: str, values: list[float]) -> None:
        """Adds to a metric whose mean is logged. A NaN ends the run."""
        if not math.isfinite(sum(values)):
            raise self._diverged(name)
        self.statistics.add(name, values)

    def log_by_frame(self, metrics: dict[str, float]) -> None:
        """Like `log_dict`, with the exact frame count as the step."""
        self.trainer.callback_metrics.update({name: torch.tensor(value) for name, value in metrics.items()})
        for logger in self.trainer.loggers:
            logger.log_metrics(metrics, step=self.frames)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise self._diverged("the weights")
        checkpoint[CHECKPOINT_KEY] = {
            "format_version": FORMAT_VERSION,
            "algorithm": recipe_of(self),
            "spaces": self.spaces.describe(),
            "env": self._data.describe_env(),
            "counters": {name: getattr(self, name) for name in COUNTERS},
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name in COUNTERS:
            setattr(self, name, checkpoint[CHECKPOINT_KEY]["counters"][name])
        for setting in self._scheduled:
            setting.move_to(self.frames, self.schedule_frames)

    @cached_property
    def _scheduled(self) -> list[Scheduled]:
        return [module for module in self.modules() if isinstance(module, Scheduled)]

    def _learn(self, experience: Experience) -> None:
        updates, stacks = experience.minibatches(self.prepare(experience.rollout))
        # Updates count as spread over the frames just collected, so periods hold for any batch shape.
        first, collected = self.updates, experience.rollout.numel()
        for stack in stacks:
            for batch in unstack(stack, self.device):
                self.updates += 1
                self.update(batch)
                frame = self.frames + collected * (self.updates - first) // updates
                for target in self._targets:
                    target.after_update(self.updates, self.last_update_frame, frame)
                self.last_update_frame = frame

    def _advance_schedules(self) -> None:
        self._schedule_values = {}
        for objective, step in self._steps:
            schedule = self.learning_rate if objective.learning_rate is None else objective.learning_rate
            learning_rate = value_at(schedule, self.frames, self.schedule_frames)
            self._schedule_values[f"{objective.name}/learning_rate"] = learning_rate
            for group in step.optimizer.param_groups:
                group["lr"] = learning_rate
        for setting in self._scheduled:
            self._schedule_values[f"schedule/{setting.name}"] = setting.move_to(self.frames, self.schedule_frames)

    def _account(self, experience: Experience) -> None:
        self.statistics.add_records(experience.episodes, experience.reports)
        for objective, step in self._steps:
            if rows := self._step_metrics.pop(objective.name, None):
                for name, values in zip(step.metric_names, torch.stack(rows, 1).tolist(), strict=True):
                    self.record(f"{objective.name}/{name}", values)
        if self.frames // self._log_every > self.statistics.taken_at // self._log_every:
            self._log_statistics()

    def _log_statistics(self) -> None:
        self.log_by_frame(self.statistics.take(self.frames) | self._schedule_values | {"updates": self.updates})

    def _compile_at(self, dtype: torch.dtype) -> int | None:
        if self.execution != "auto" or self.device.type != "cpu":
            return COMPILE_AT["asked"] if self.execution == "compiled" else None
        if self.spaces.has_images and dtype == torch.float32:
            return None  # Inductor saves the cost of calls and of casts, and convolutions dwarf the first
        start = COMPILE_AT["large" if self.has_large_updates(self._data.plan) else "small"]
        return start if self._data.total_frames * self._data.plan.updates_per_frame >= 3 * start else None

    def _diverged(self, what: str) -> TrainingError:
        return TrainingError(
            f"Training diverged: {what} became NaN or infinite by frame {self.frames:,}. "
            "Lower the learning rate, or scale down the env's rewards and observations."
        )
