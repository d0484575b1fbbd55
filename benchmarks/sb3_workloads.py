"""The workloads of configs/bench in Stable-Baselines3. Runs in an environment of its own.

Usage: sb3_workloads.py NAME FRAMES THREADS. Prints [frames, seconds] marks as JSON.
"""

import json
import sys
import time

import ale_py  # noqa: F401  (registers the games)
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

FIXED_EPSILON = {"exploration_initial_eps": 0.05, "exploration_final_eps": 0.05}
PPO_BATCHES = {"n_steps": 128, "n_epochs": 4, "batch_size": 256}


def pong():
    return VecFrameStack(make_atari_env("PongNoFrameskip-v4", 8), 4)


def make_model(name):
    match name:
        case "dqn-cartpole":
            return DQN(
                "MlpPolicy",
                make_vec_env("CartPole-v1", 8),
                learning_rate=2.5e-4,
                buffer_size=10_000,
                learning_starts=800,
                batch_size=128,
                train_freq=10,
                gradient_steps=8,
                target_update_interval=500,
                policy_kwargs={"net_arch": [120, 84]},
                **FIXED_EPSILON,
            )
        case "dqn-pong":
            return DQN(
                "CnnPolicy",
                pong(),
                buffer_size=10_000,
                learning_starts=320,
                batch_size=32,
                train_freq=4,
                gradient_steps=8,
                target_update_interval=1000,
                **FIXED_EPSILON,
            )
        case "ppo-cartpole":
            return PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), **PPO_BATCHES)
        case "ppo-pong":
            return PPO("CnnPolicy", pong(), learning_rate=2.5e-4, clip_range=0.1, ent_coef=0.01, **PPO_BATCHES)
        case "sac-cheetah":
            return SAC("MlpPolicy", "HalfCheetah-v5", buffer_size=10_000, learning_starts=256, batch_size=256)
    raise SystemExit(f"There is no workload {name}.")


class Clock(BaseCallback):
    def __init__(self):
        super().__init__()
        self.marks = []

    def _on_rollout_start(self):
        self.marks.append((self.num_timesteps, time.perf_counter()))

    def _on_training_end(self):
        self._on_rollout_start()

    def _on_step(self):
        return True


if __name__ == "__main__":
    name, frames, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    clock = Clock()
    make_model(name).learn(int(frames), callback=clock)
    print(json.dumps(clock.marks))
