"""Baird's counterexample, as Sutton and Barto set it in section 11.2. Every true value is 0."""

import numpy as np
from _report import fit

from lit_drl import RLDataModule
from lit_drl.envs.textbook import BAIRD_FEATURES

X, GAMMA = np.array(BAIRD_FEATURES), 0.99
TRIAD = {
    "gamma": GAMMA,
    "features": BAIRD_FEATURES,
    "initial_weights": [1, 1, 1, 1, 1, 1, 10, 1],
    "behaviour_policy": [6 / 7, 1 / 7],
    "target_policy": [0, 1],
}


def weights(method, steps, seed=0, **settings):
    """[100, features]: the weights after each hundredth of the steps."""
    history = []
    data = RLDataModule("lit_drl/Baird-v0", steps, rollout_steps=steps // 100)
    fit(method(**TRIAD | settings), data, seed, lambda model, _: history.append(model.w[:, 0].copy()))
    return np.array(history)


def plot(axes, history, steps=1000, **style):
    axes.plot(np.linspace(steps / 100, steps, 100), history, **style)
    axes.set_xlabel("Step")


def value_error(history):
    return np.sqrt(np.square(history @ X.T).mean(-1))


def projected_bellman_error(history):
    values = history @ X.T
    errors = GAMMA * values[..., 6:] - values  # the target policy always goes to the last state
    return np.sqrt(np.square(errors @ X @ np.linalg.pinv(X)).mean(-1))
