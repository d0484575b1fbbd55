"""Times the tabular and linear methods against plain NumPy loops over the same env.

    python -m benchmarks.classic

Each time is the best of a few runs, and includes making the Trainer. It exits with 1 if a ratio is above 3.
"""

import argparse
import logging
import sys
import time
from functools import partial

import lightning as L
import numpy as np
import torch

import lit_drl
from benchmarks import plain_loops as plain

MOST = 3
CONTROL = {"epsilon": plain.EPSILON}
TRACED = {"trace_decay": plain.TRACE}
GAMMAS = np.linspace(0, 1, 32)
QUESTIONS = [{"gamma": plain.GAMMA * gamma} for gamma in GAMMAS]
WORKLOADS = [
    ("QLearning", CONTROL, "CliffWalking-v1", plain.q_learning),
    ("QLearning", CONTROL, "lit_drl/DynaMaze-v0", plain.q_learning),
    ("DynaQ", CONTROL, "lit_drl/DynaMaze-v0", partial(plain.q_learning, planning_steps=5)),
    ("Sarsa", CONTROL | TRACED | {"features": "tiles"}, "MountainCar-v0", plain.sarsa_with_tiles),
    ("QLearning", CONTROL | {"features": "fourier"}, "MountainCar-v0", plain.q_learning_with_fourier),
    ("TDLambda", TRACED, "FrozenLake-v1", plain.td_lambda),
    ("TDLambda", TRACED, "lit_drl/RandomWalk-v0", plain.td_lambda),
    ("GTD", TRACED, "lit_drl/RandomWalk-v0", plain.gtd),
    ("Horde", TRACED | {"questions": QUESTIONS}, "lit_drl/RandomWalk-v0", partial(plain.gtd, gammas=GAMMAS)),
    ("LSTD", TRACED, "lit_drl/RandomWalk-v0", plain.lstd),
]


def train(method, settings, env, frames):
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    L.Trainer(accelerator="cpu", **quiet).fit(getattr(lit_drl, method)(**settings), lit_drl.RLDataModule(env, frames))


def seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    frames, ratios = options.frames, []
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    torch.set_num_threads(1)
    print("| Method | Env | lit_drl, µs per frame | Plain loop | Ratio |\n|---|---|---|---|---|")
    for method, settings, env, loop in WORKLOADS:
        pairs = [
            (
                seconds(train, method, settings, env, frames),
                seconds(loop, lit_drl.make_env(env), frames, np.random.default_rng(0)),
            )
            for _ in range(options.repeats)
        ]
        ours, theirs = np.min(pairs, axis=0) * 1e6 / frames
        ratios.append(ours / theirs)
        name = f"{method}, {settings.get('features', 'one-hot')}"
        print(f"| {name} | {env} | {ours:.1f} | {theirs:.1f} | {ratios[-1]:.1f} |", flush=True)
    sys.exit(max(ratios) > MOST)


if __name__ == "__main__":
    main()
