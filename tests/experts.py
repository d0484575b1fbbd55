"""Demonstrations for the toys, and each way of learning from them."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from lit_drl import AIRL, BC, DQN, GAIL, PPO, SAC, MaxEntIRL, QLearning, make_env
from tests.lives import stateful
from tests.toys import LOPSIDED_ACTIONS, Walk, table_walk
from tests.training import small


def episodes(env, act=None, count=6):
    """The arrays of an .npz file, for an env with one array as its observation."""
    env, rows = make_env(env), []
    env.action_space.seed(0)
    for seed in range(count):
        (observation, _), ended = env.reset(seed=seed), False
        while not ended:
            action = act(observation) if act else env.action_space.sample()
            reached, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, reached, terminated, truncated))
            observation, ended = reached, terminated or truncated
    names = "observations", "actions", "rewards", "next_observations", "terminations", "truncations"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def saved(arrays, name="expert.npz"):
    np.savez(name, **arrays)
    return name


def often(cls, **settings):
    return cls(hidden=[8], batch_size=8, frames_per_update=8, **settings)


def dqfd(**settings):
    return stateful(DQN, **{"margin": 0.8, "pretraining": 120, "priorities": "proportional", "n_step": 3} | settings)


CONTINUOUS_WALK = partial(Walk, LOPSIDED_ACTIONS)
IMITATORS = {
    "bc": (partial(stateful, BC), CONTINUOUS_WALK),
    "gail-ppo": (lambda: stateful(PPO, reward=often(GAIL, history=40)), Walk),
    "gail-sac": (lambda: stateful(SAC, reward=often(GAIL, actions=True)), CONTINUOUS_WALK),
    "gail-q-learning": (lambda: small(QLearning, reward=often(GAIL, actions=True), execution="eager"), Walk),
    "airl": (lambda: stateful(PPO, core=None, reward=often(AIRL)), CONTINUOUS_WALK),
    "dqfd": (dqfd, Walk),
    "maxent-irl": (MaxEntIRL, table_walk),
}


def imitator(name):
    """The arguments of `live` for one of them."""
    make_model, env = IMITATORS[name]
    Path(saved(episodes(env), f"{os.getpid()}.npz")).replace(f"{name}.npz")  # another rank may be reading it
    data = {"demonstrations": f"{name}.npz"}
    data |= {"num_envs": None, "rollout_steps": None, "batch_size": 2} if name == "bc" else {}
    data |= {"rollout_steps": 24} if name == "maxent-irl" else {}
    return {"make_model": make_model, "env": env, "data": data}
