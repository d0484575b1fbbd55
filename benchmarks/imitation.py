"""Trains experts, records them, and scores what each method learns from that, over seeds.

A normalised score is 0 for random actions and 1 for the expert, over 50 episodes that no one trained on.
"""

import argparse
import logging
import os
import shlex
import shutil
import time
import tracemalloc
import warnings
from functools import cache
from pathlib import Path

import gymnasium as gym
import lightning as L
import numpy as np
import torch

from benchmarks.runs import hardware
from lit_drl import BC, GAIL, PPO, SAC, TRPO, RLDataModule, evaluate, load_policy, record
from lit_drl.cli.fit import make_run
from lit_drl.data.datasets import locate

WITHOUT_EXPERT = "--model.margin null --data.demonstrations null"
EXPERTS = {
    "mountaincar": f"--config dqfd/mountaincar {WITHOUT_EXPERT} --evaluation.target_return -105",
    "pendulum": "--config sac/pendulum --evaluation.target_return -150",
    "acrobot": "--model PPO --data.env Acrobot-v1",
    "hopper": "--config ppo/hopper --evaluation.target_return 2500",
}
ENVS = {"pendulum": "Pendulum-v1", "acrobot": "Acrobot-v1", "hopper": "Hopper-v5", "mountaincar": "MountainCar-v0"}
ONE_EPISODE = "--data.demonstration_episodes 1 --data.demonstration_stride 20"
UNSEEN = {"episodes": 50, "seed": 1000}
SEEDS = (1, 2, 3)


def fit(flags, seed, folder=None):
    quiet = "--threads 1 --trainer.logger false --trainer.enable_progress_bar false"
    if not folder:
        shutil.rmtree(folder := "learner", ignore_errors=True)
    return make_run(shlex.split(f"{flags} {quiet} --seed_everything {seed} --run_dir {folder}")).fit()


def dataset(task):
    if not locate(name := f"{task}/expert-v0").exists():
        record(expert(task), name, env=ENVS[task])
    return name


@cache
def expert(task):
    return fit(EXPERTS[task], 1, f"experts/{task}")


@cache
def scale(task):
    """The returns of random actions and of the expert."""
    env, total = gym.make(ENVS[task]), 0
    env.action_space.seed(0)
    for episode in range(UNSEEN["episodes"]):
        env.reset(seed=UNSEEN["seed"] + episode)
        while True:
            _, reward, *ends, _ = env.step(env.action_space.sample())
            total += reward
            if any(ends):
                break
    returns = total / UNSEEN["episodes"], evaluate(expert(task), **UNSEEN).mean_return
    print(f"{task}: random actions get {returns[0]:.0f}, and the expert {returns[1]:.0f}")
    return returns


def normalised(task, run):
    chance, best = scale(task)
    return (evaluate(run, **UNSEEN).mean_return - chance) / (best - chance)


def report(what, figures, form=".2f"):
    print(f"{what}: {np.median(figures):{form}} ({', '.join(f'{each:{form}}' for each in figures)})", flush=True)


def gail_and_cloning(flags=""):
    for task in "pendulum", "acrobot", "hopper":
        config = "bc/hopper" if task == "hopper" else f"bc/pendulum --data.env {ENVS[task]}"
        for name in f"gail/{task}", config:
            command = f"--config {name} --data.demonstrations {dataset(task)} --evaluation.episodes 0 {flags}"
            report(f"{name} {flags}", [normalised(task, fit(command, seed)) for seed in SEEDS])


def dqfd():
    """Frames until an evaluation reaches MountainCar's threshold, with the same settings but for the expert."""
    dataset("mountaincar")
    for flags in "", WITHOUT_EXPERT, f"{WITHOUT_EXPERT} --model.epsilon 0.01":
        runs = (load_policy(fit(f"--config dqfd/mountaincar {flags}", seed)).frames for seed in SEEDS)
        report(f"dqfd/mountaincar {flags}, frames", list(runs), ",.0f")


def airl():
    dataset("pendulum")
    imitators, fresh = [], []
    for seed in SEEDS:
        shutil.rmtree("airl", ignore_errors=True)
        imitators.append(normalised("pendulum", fit("--config airl/pendulum", seed, "airl")))
        flags = "--config sac/pendulum --reward_from airl --evaluation.target_return null --evaluation.episodes 0"
        fresh.append(normalised("pendulum", fit(f"{flags} --data.total_frames 10000", seed)))
    report("airl/pendulum", imitators)
    report("sac/pendulum on its reward", fresh)


def speed():
    class Clock(L.Callback):
        def on_train_batch_end(self, trainer, model, *_):
            marks.append((model.frames, time.process_time()))

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    for cls, task, frames in (TRPO, "acrobot", 90_000), (PPO, "hopper", 90_000), (SAC, "pendulum", 3000):
        rates = []
        for reward in None, GAIL():
            marks, data = [], RLDataModule(ENVS[task], frames, demonstrations=reward and dataset(task))
            L.Trainer(callbacks=Clock(), enable_model_summary=False, **quiet).fit(cls(reward=reward), data)
            rates.append(np.divide(*np.subtract(marks[-1], marks[len(marks) // 3])))
        print(
            f"{cls.__name__} on {task}: {rates[0]:,.0f} frames/s, with GAIL {rates[1]:,.0f}: {rates[1] / rates[0]:.0%}"
        )


def loading():
    """A million steps of Hopper's shape, in episodes of 1000."""
    import minari

    warnings.filterwarnings("ignore", module="minari")  # of the descriptions that this dataset lacks

    rng, env, ends = np.random.default_rng(0), gym.make("Hopper-v5"), np.arange(1000) == 999
    states, actions = rng.random((1000, 1001, 11)), rng.random((1000, 1000, 3), np.float32)
    steps = {"rewards": np.zeros(1000), "terminations": ends, "truncations": ends}
    if not locate("large-v0").exists():
        buffers = [
            minari.data_collector.EpisodeBuffer(observations=seen, actions=taken, **steps)
            for seen, taken in zip(states, actions, strict=True)
        ]
        minari.create_dataset_from_buffers("large-v0", buffers, env)
    arrays = {"observations": states[:, :-1], "next_observations": states[:, 1:], "actions": actions}
    arrays = {name: values.reshape(1_000_000, -1) for name, values in arrays.items()}
    np.savez("large.npz", **arrays, **{name: np.tile(values, 1000) for name, values in steps.items()})
    for path in locate("large-v0") / "data/main_data.hdf5", Path("large.npz"):
        source, started = str(path.parent if path.suffix == ".hdf5" else path), time.process_time()
        RLDataModule("Hopper-v5", demonstrations=source).connect(BC())
        seconds = time.process_time() - started
        tracemalloc.start()
        data = RLDataModule("Hopper-v5", demonstrations=source)
        data.connect(BC())
        held, peak = (size / 1e6 for size in tracemalloc.get_traced_memory())
        tracemalloc.stop()
        size = path.stat().st_size / 1e6
        print(f"{path.name}: {size:.0f} MB in {seconds:.1f} s; holds {held:.0f} MB, and {peak:.0f} at most")


PARTS = {"gail": gail_and_cloning, "one-episode": lambda: gail_and_cloning(ONE_EPISODE)}
PARTS |= {part.__name__: part for part in (dqfd, airl, speed, loading)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--folder", type=Path, default="runs/imitation", help="where experts and datasets are kept")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    os.environ["MINARI_DATASETS_PATH"] = str(Path("datasets").resolve())
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    torch.set_num_threads(1)
    print(hardware())
    for name in options.parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main()
