"""Times bench/dqn-pong with a full replay of a million frames, sampled uniformly and by priority.

The replay is filled with copies of one rollout, whose steps get random priorities.
"""

import gc
import logging
import time

import lightning as L
import numpy as np

from benchmarks.runs import hardware
from lit_drl import DQN, Atari, RLDataModule
from lit_drl.cli.configs import read_config

REPLAY_SIZE, WARM_UP, TIMED = 1_000_000, 8, 60  # the last two in collections


class FillAndTime(L.Callback):
    def __init__(self):
        self.marks = []

    def on_train_start(self, trainer, model):
        feed = trainer.train_dataloader
        rollout = feed.collector.collect(250)
        while len(feed.replay) < REPLAY_SIZE:
            feed.replay.extend(rollout)
        if model.priorities:
            errors = np.random.default_rng(0).exponential(0.1, REPLAY_SIZE)
            feed.replay.sampler.update_priority(np.arange(REPLAY_SIZE), errors)

    def on_train_batch_end(self, trainer, model, *_):
        self.marks.append((model.frames, time.perf_counter()))
        trainer.should_stop = len(self.marks) == WARM_UP + TIMED


def rate(priorities):
    config, timer = read_config("bench/dqn-pong"), FillAndTime()
    sizes = {"total_frames": 2 * REPLAY_SIZE, "replay_size": REPLAY_SIZE, "learning_starts": 0}
    data = RLDataModule(**config["data"] | sizes | {"atari": Atari(**config["data"]["atari"])})
    model = DQN(priorities=priorities, **config["model"]["init_args"])
    L.Trainer(accelerator="cpu", barebones=True, callbacks=timer).fit(model, data)
    frames, seconds = np.subtract(timer.marks[-1], timer.marks[WARM_UP])
    return frames / seconds


def main():
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    print(f"{hardware()}\n\n| Sampling | Frames/s | Cost |\n|---|--:|--:|")
    rates = []
    for priorities in (None, "proportional", "rank"):
        rates.append(rate(priorities))
        gc.collect()  # the replay is 7 GB
        print(f"| {priorities or 'uniform'} | {rates[-1]:,.0f} | {1 - rates[-1] / rates[0]:.0%} |", flush=True)


if __name__ == "__main__":
    main()
