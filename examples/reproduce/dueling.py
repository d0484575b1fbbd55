"""The corridor of Wang et al. (2016, figure 3): the more actions do nothing, the more two streams gain over one.

Departures: DQN learns Q* from random actions, where the paper evaluates a fixed policy; and each stream is a
table. With the paper's hidden layers, which already share what one action teaches, we found no lead.
"""

import numpy as np
import torch
from _report import Report, fit
from tensordict import TensorDict

from lit_drl import DQN, RLDataModule, make_env

ENV, GAMMA, FRAMES, SEEDS = "lit_drl/Corridor-v0", 0.9, 16_000, range(3)
STATES = TensorDict({"observation": torch.arange(1, 69)}, [68])


def exact_values(actions):
    outcome = make_env(ENV).unwrapped.outcome
    following, reward, _ = np.moveaxis([[outcome(s, a) for a in range(actions)] for s in range(1, 69)], -1, 0)
    values = np.zeros((70, actions))
    for _ in range(100):
        values[1:69] = reward + GAMMA * values.max(1)[following.astype(int)]
    return values[1:69]


def errors(actions, dueling, seed):
    exact, curve = exact_values(actions), []

    def measure(model, _):
        with torch.no_grad():
            curve.append(np.mean((model.actor.q_network(STATES).numpy() - exact) ** 2))

    table = {"hidden": [], "optimizer": torch.optim.SGD, "learning_rate": 1.0, "target_network": False}
    model = DQN(dueling=dueling, gamma=GAMMA, epsilon=1, n_step=1, **table)
    sizes = {"num_envs": 50, "rollout_steps": 4, "batch_size": 64, "learning_starts": 2000}
    fit(model, RLDataModule(ENV, FRAMES, env_kwargs={"actions": actions}, max_episode_steps=4, **sizes), seed, measure)
    return curve


report, leads = Report("Dueling networks in a corridor", panels=3), []
for axes, actions in zip(report.axes, (5, 10, 20), strict=True):
    single, dueling = (np.median([errors(actions, each, seed) for seed in SEEDS], 0) for each in (False, True))
    for label, curve in ("one stream", single), ("dueling", dueling):
        axes.semilogy(np.linspace(0, FRAMES, len(curve)), curve, label=label)
    axes.set(title=f"{actions} actions", xlabel="frames", ylabel="squared error")
    leads.append(float(single[10:].mean() / dueling[10:].mean()))
shown = ", ".join(f"{lead:.2f}" for lead in leads)
report.compare("One stream's error over dueling's, with 5, 10 and 20 actions", shown, "growing", leads == sorted(leads))
report.compare("With 20 actions", leads[-1], "above 1", leads[-1] > 1.2)
report.finish()
