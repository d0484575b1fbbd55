"""The datamodule: envs, a collector and, where the algorithm asks for one, a replay."""

import dataclasses
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import gymnasium as gym
import torch
from lightning import LightningDataModule

from lit_drl.contracts import DataPlan, EpisodePlan, Learner, ReplayPlan, StreamLearner, StreamPlan
from lit_drl.data.collector import Collector
from lit_drl.data.feeds import TRAINING_SEEDS, EpisodeFeed, Feed, ReplayFeed, RolloutFeed, StreamFeed
from lit_drl.data.replay import check_replay_fits
from lit_drl.envs.atari import Atari
from lit_drl.envs.batch import EnvBatch
from lit_drl.envs.recipe import EnvRecipe
from lit_drl.errors import UsageError, positive, whole
from lit_drl.recipes import plain
from lit_drl.spaces import Spaces

log = logging.getLogger(__name__)


class RLDataModule(LightningDataModule):
    """The env, and how data is collected from it. Unset values are chosen to suit the algorithm and env.

    Args:
        env: A Gymnasium id, `my_module:MyEnv-v0` for one that your module registers, or the import path
            of a class or function that makes an env. In Python, also that class or function itself.
        total_frames: How long to train, in agent steps over all envs.
        num_envs: Envs that are stepped together.
        rollout_steps: Steps per env in each collection.
        batch_size: Frames per update.
        epochs: Passes over each rollout, for algorithms without a replay.
        replay_size: Frames that the replay keeps.
        learning_starts: Frames of random actions before the first update from the replay.
        frames_per_update: Frames collected per update from the replay. Below 1, several updates per frame.
        clip_rewards: Learn from rewards clipped to [-1, 1]; logged returns stay the env's own.
            Default: only for Atari.
        env_kwargs: Keyword arguments for the env.
        wrappers: Gymnasium wrappers, innermost first. Each is an import path, or a map from one to its
            arguments. In Python, also a function from env to env.
        max_episode_steps: Truncate episodes after this many steps, in place of the id's own limit.
        info_keys: Numbers in the env's `info` to log.
        num_workers: Processes that step the envs, for slow envs. With 0 they run in this process.
        atari: Preprocessing for Atari games.
    """

    def __init__(
        self,
        env: str | Callable[..., gym.Env],
        total_frames: int = 100_000,
        *,
        num_envs: int | None = None,
        rollout_steps: int | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        replay_size: int | None = None,
        learning_starts: int | None = None,
        frames_per_update: float | None = None,
        clip_rewards: bool | None = None,
        env_kwargs: dict | None = None,  # with Any for its values, the CLI would turn the text '007' into 7
        wrappers: Sequence = (),
        max_episode_steps: int | None = None,
        info_keys: Sequence[str] = (),
        num_workers: int = 0,
        atari: Atari = Atari(),  # noqa: B008  (never changed; a default lets the CLI list its fields)
    ) -> None:
        super().__init__()
        self.recipe = EnvRecipe(env, env_kwargs or {}, wrappers, max_episode_steps, atari)
        self.total_frames = whole("total_frames", total_frames)
        self.num_workers = whole("num_workers", num_workers, 0)
        self.clip_rewards = clip_rewards
        self.info_keys = [info_keys] if isinstance(info_keys, str) else list(info_keys)
        sizes = {
            "num_envs": num_envs,
            "rollout_steps": rollout_steps,
            "batch_size": batch_size,
            "epochs": epochs,
            "replay_size": replay_size,
        }
        self._chosen: dict[str, Any] = {name: whole(name, size) for name, size in sizes.items() if size is not None}
        if learning_starts is not None:
            self._chosen["learning_starts"] = whole("learning_starts", learning_starts, 0)
        if frames_per_update is not None:
            self._chosen["frames_per_update"] = positive("frames_per_update", frames_per_update)
        self.spaces: Spaces
        self.plan: DataPlan
        self._envs: EnvBatch | None = None

    def connect(self, algorithm: Learner) -> None:
        """Builds `algorithm` for the env and settles the plan. Refuses what cannot work, before training."""
        if not hasattr(self, "spaces"):
            probe = self.recipe.make_batch(1)
            self.spaces = probe.spaces
            probe.close()
        if algorithm.frames >= self.total_frames:
            raise UsageError(f"This model has trained for {algorithm.frames:,} frames. Raise total_frames to go on.")
        algorithm.build(self.spaces)
        plan = algorithm.data_plan(self.total_frames)
        unused = [name for name in self._chosen if not hasattr(plan, name)]
        unused += ["batch_size"] * (isinstance(plan, EpisodePlan | StreamPlan) and "batch_size" in self._chosen)
        if unused:
            raise UsageError(f"{type(algorithm).__name__} does not use data.{unused[0]}. Leave it unset.")
        self.plan = dataclasses.replace(plan, **self._chosen)
        if self.clip_rewards is None:
            self.clip_rewards = self.recipe.is_atari
        if isinstance(self.plan, ReplayPlan):
            check_replay_fits(self.spaces, self._replay_plan(self.plan))

    def describe_env(self) -> dict[str, Any]:
        return self.recipe.describe()

    def describe(self) -> dict[str, Any]:
        """The settings as a config file holds them, with the chosen values filled in."""
        planned = {name: value for name, value in vars(self.plan).items() if name not in ("gamma", "n_step")}
        own = ("total_frames", "clip_rewards", "info_keys", "num_workers")
        return self.describe_env() | plain({name: getattr(self, name) for name in own} | planned)

    def setup(self, stage: str) -> None:
        assert self.trainer
        self.connect(cast(Learner, self.trainer.lightning_module))

    def train_dataloader(self) -> Feed:
        assert self.trainer
        # Lightning warns of its own use of torch, and of a logging interval that we do not go by.
        warnings.filterwarnings("ignore", ".*LeafSpec|The number of training batches", module="lightning")
        return self.feed(cast(Learner, self.trainer.lightning_module))

    def feed(self, algorithm: Learner) -> Feed:
        """Starts the envs. Their seed comes from torch's generator, so `seed_everything` sets it."""
        self.teardown("fit")
        plan, seed = self.plan, int(torch.randint(*TRAINING_SEEDS, ()))
        self._envs = self.recipe.make_batch(plan.num_envs, torch.get_num_threads(), self.num_workers, self.info_keys)
        collector = Collector(
            self._envs,
            algorithm.behaviour,
            plan.rollout_steps,
            seed,
            algorithm.memory_size,
            bool(self.clip_rewards),
            self.info_keys,
        )
        if isinstance(plan, StreamPlan):
            collector.after_step = cast(StreamLearner, algorithm).after_step
            return StreamFeed(collector, plan, algorithm.frames, self.total_frames, seed)
        if not isinstance(plan, ReplayPlan):
            feed = EpisodeFeed if isinstance(plan, EpisodePlan) else RolloutFeed
            return feed(collector, plan, algorithm.frames, self.total_frames, seed)
        if algorithm.frames + plan.learning_starts >= self.total_frames:
            log.warning("The run ends before data.learning_starts frames are collected, so nothing is learned.")
        return ReplayFeed(collector, self._replay_plan(plan), algorithm.frames, self.total_frames, seed)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # minibatches move as they are needed

    def teardown(self, stage: str) -> None:
        if self._envs:
            self._envs.close()
        self._envs = None

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process starts its own envs."""
        return vars(self) | {"_envs": None, "trainer": None}

    def _replay_plan(self, plan: ReplayPlan) -> ReplayPlan:
        """A replay is never larger than the run that fills it."""
        return dataclasses.replace(plan, replay_size=min(plan.replay_size, self.total_frames))
