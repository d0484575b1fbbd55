"""The corridor of Wang et al. (2016, figure 3): the more actions do nothing, the more two streams gain over one.

Departures: DQN learns Q* from random actions, where the paper evaluates a fixed policy; and each stream is a
table. With the paper's hidden layers, which already share what one action teaches, we found no lead.
"""

import numpy as np
import torch
from _report import Report, fit
from tensordict import TensorDict

from lit_drl import DQN, RLDataModule, make_env

ENV, GAMMA, GOAL, FRAMES, SEEDS = "lit_drl/Corridor-v0", 0.9, 0.02, 60_000, range(3)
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
            curve.append((model.updates, np.mean((model.actor.q_network(STATES).numpy() - exact) ** 2)))
        return curve[-1][1] < GOAL

    table = {"hidden": [], "optimizer": torch.optim.SGD, "learning_rate": 1.0, "target_network": False}
    model = DQN(dueling=dueling, gamma=GAMMA, epsilon=1, n_step=1, **table)
    sizes = {"num_envs": 50, "rollout_steps": 4, "batch_size": 64, "learning_starts": 2000}
    fit(model, RLDataModule(ENV, FRAMES, env_kwargs={"actions": actions}, max_episode_steps=4, **sizes), seed, measure)
    return curve


report, needed = Report("Dueling networks in a corridor", panels=3), []
for axes, actions in zip(report.axes, (5, 10, 20), strict=True):
    medians = []
    for label, dueling in ("one stream", False), ("dueling", True):
        curves = [errors(actions, dueling, seed) for seed in SEEDS]
        medians.append(np.median([curve[-1][0] for curve in curves]))
        axes.semilogy(*zip(*curves[0], strict=True), label=label)
    axes.set(title=f"{actions} actions", xlabel="updates", ylabel="squared error")
    needed.append(medians)
    what = f"Updates to an error of {GOAL} with {actions} actions: one stream, dueling"
    report.compare(what, "{:.0f}, {:.0f}".format(*medians), "fewer for dueling", medians[1] < medians[0] / 1.2)
leads = [single / dueling for single, dueling in needed]
report.compare("The ratio of the two", ", ".join(f"{x:.1f}" for x in leads), "growing", leads == sorted(leads))
report.finish()
