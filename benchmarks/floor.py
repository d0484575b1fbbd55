"""A workload's floor: the frames/s that it would reach if only its env and its matrix products took time."""

import re
import tempfile
import time
from contextlib import closing

import lightning as L
import numpy as np
from torch.profiler import profile

from lit_drl.cli.fit import make_run

PRODUCTS = re.compile(r"mm$|_linear_pointwise|convolution")


class ProductClock(L.Callback):
    """Profiles a tenth of the run, from when the traces are made and checked."""

    profiler = None

    def on_train_batch_end(self, trainer, model, *_):
        if self.profiler is None and model.updates >= 8:
            self.profiler, self.start = profile(), model.frames
            self.profiler.start()
        elif self.profiler and model.frames - self.start >= min(trainer.datamodule.total_frames / 10, 2000):
            self.profiler.stop()
            events = (event for event in self.profiler.key_averages() if PRODUCTS.search(event.key))
            self.per_frame = sum(event.self_cpu_time_total for event in events) / 1e6 / (model.frames - self.start)
            trainer.should_stop = True


def env_seconds(data, threads, steps=1000):
    """Per frame, with random actions."""
    count = data.plan.num_envs
    if data.recipe.is_atari:
        with closing(data.recipe.make_batch(count, threads)) as envs:
            envs.reset(0)
            actions = np.random.default_rng(0).integers(envs.spaces.choices[0], size=(steps // count, count))
            started = time.perf_counter()
            for row in actions:
                envs.step(row)
            return (time.perf_counter() - started) / actions.size
    with closing(data.recipe.make()) as env:
        env.reset(seed=0)
        actions = [env.action_space.sample() for _ in range(steps)]
        started = time.perf_counter()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return (time.perf_counter() - started) / steps


def floor(config, threads, flags):
    with tempfile.TemporaryDirectory() as folder:
        quiet = ["--trainer.logger", "false", "--trainer.enable_progress_bar", "false", "--model.execution", "traced"]
        run = make_run(["--config", config, "--run_dir", f"{folder}/run", "--threads", str(threads), *flags, *quiet])
        run.trainer_settings["callbacks"] = [clock := ProductClock()]
        run.fit()
    return 1 / (clock.per_frame + env_seconds(run.data, threads))
