"""The memory of a full Atari replay, and the time to sample from it."""

import timeit

import numpy as np
import psutil
import torch

from benchmarks.runs import hardware
from lit_drl import DQN, RLDataModule
from lit_drl.acting.uniform import UniformActions
from lit_drl.data.collector import Collector
from lit_drl.data.replay import make_replay
from lit_drl.engine.allocator import keep_freed_memory


def main():
    keep_freed_memory()  # as in training
    envs = RLDataModule("ALE/Pong-v5").recipe.make_batch(1)
    # One real game, stored over and over: the emulator would take minutes to play a million frames.
    game = Collector(envs, UniformActions(envs.spaces, np.random.default_rng(0)), 1, seed=0).collect(5000, True)
    print(f"{hardware()}\n\n| Frames | Memory (GB) | Sampling 8 minibatches of 32 (ms) |\n|--:|--:|--:|")
    for size in (100_000, 1_000_000):
        data = RLDataModule("ALE/Pong-v5", size, num_envs=1, replay_size=size)
        data.connect(DQN())
        before = psutil.Process().memory_info().rss
        replay = make_replay(data.spaces, data.plan, torch.Generator())
        while len(replay) < size:
            replay.extend(game)
        gigabytes = (psutil.Process().memory_info().rss - before) / 1e9
        seconds = np.median(timeit.repeat(lambda replay=replay: replay.sample(256), number=1, repeat=300))
        print(f"| {size:,} | {gigabytes:.2f} | {1000 * seconds:.2f} |")
        del replay


if __name__ == "__main__":
    main()
