"""Sutton and Barto, figures 13.1 and 13.2: REINFORCE finds the best stochastic policy, and sooner with a baseline.

Each variant has the book's step size for its policy. The control's baseline stays at 0.
"""

import numpy as np
import torch
from _report import Report, fit

from lit_drl import Reinforce, RLDataModule

RUNS, EPISODES = 4, 1000


def value(right):
    """Of the start, if the chance of going right is `right`."""
    return (2 * right - 4) / (right * (1 - right))


def chances(learning_rate, value_learning_rate, seed):
    """The chance of going right, after each episode."""
    model = Reinforce(
        gamma=1,
        hidden=[],
        optimizer=torch.optim.SGD,
        learning_rate=learning_rate,
        value_learning_rate=value_learning_rate,
        normalize_rewards=False,
        normalize_observations=False,
    )
    data = RLDataModule("lit_drl/ShortCorridor-v0", 10**7)
    data.connect(model)
    # The observation is always 0, so the policy is its output layer's bias.
    (preferences,) = (weights.detach() for weights in model.actor.network.policy_parameters() if weights.dim() == 1)
    preferences.copy_(torch.tensor([0.95, 0.05]).log())
    history = []

    def after(model, experience):
        history.append(float(preferences.softmax(0)[1]))
        return len(history) == EPISODES

    fit(model, data, seed, after)
    return history


report, needed = Report("REINFORCE in the short corridor"), []
for name, rates in ("With a baseline", (2**-9, 2**-9)), ("Without", (2**-13, 0)):
    runs = np.array([chances(*rates, seed) for seed in range(RUNS)])
    values = np.median(value(runs), 0)
    report.axes.plot(values, label=name)
    needed.append(int(np.argmax(np.append(values, 0) > -15)))
    if rates[1]:
        right = runs[:, EPISODES // 4 :].mean()
        report.compare("Chance of going right", right, 0.586, abs(right - 0.586) < 0.04)
        report.compare("Value of that policy", value(right), -11.66, abs(value(right) + 11.66) < 0.1)
sooner = f"{needed[0]} against {needed[1]}"
report.compare("Episodes to -15, with and without a baseline", sooner, "several times fewer", 3 * needed[0] < needed[1])
report.axes.set(xlabel="Episode", ylabel="Value of the start")
report.finish()
