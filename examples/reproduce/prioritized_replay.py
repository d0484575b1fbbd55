"""The Blind Cliffwalk of Schaul et al. (2016): updates until a table of values is right, by how steps are replayed.

The replay is filled by random actions. Departures: a minibatch has 8 steps, and random play goes on during learning.
"""

import numpy as np
import torch
from _report import Report, fit
from tensordict import TensorDict

from lit_drl import DQN, RLDataModule

LENGTHS, SEEDS, MOST_UPDATES = (4, 6, 8, 10), range(3), 60_000


def updates_needed(length, priorities, seed):
    gamma, states = 1 - 1 / length, torch.arange(length)
    exact = torch.eye(2)[states % 2] * gamma ** (length - 1 - states)[:, None]

    def has_converged(model, _):
        if not model.updates:
            return False
        with torch.no_grad():
            values = model.actor.q_network(TensorDict({"observation": states}, [length]))
        return (values - exact).square().mean() < 1e-3

    table = {"hidden": [], "optimizer": torch.optim.SGD, "learning_rate": 0.25, "td_loss": "squared"}
    replay = {"priorities": priorities, "priority_exponent": 1, "importance_exponent": 0} if priorities else {}
    model = DQN(gamma=gamma, epsilon=1, n_step=1, target_network=False, max_grad_norm=0, **table, **replay)
    filled = 8 * 2**length  # about four successes
    sizes = {"num_envs": 1, "rollout_steps": 2, "frames_per_update": 1 / 8, "batch_size": 8, "learning_starts": filled}
    data = RLDataModule("lit_drl/BlindCliffwalk-v0", filled + MOST_UPDATES // 8, env_kwargs={"length": length}, **sizes)
    return fit(model, data, seed, has_converged).updates


report, needed = Report("Prioritised replay on the Blind Cliffwalk"), {}
for kind in (None, "proportional", "rank"):
    needed[kind] = np.array([np.median([updates_needed(n, kind, seed) for seed in SEEDS]) for n in LENGTHS])
    report.axes.semilogy(LENGTHS, needed[kind], "o-", label=kind or "uniform")
report.axes.set(xlabel="states", ylabel="updates until the squared error is below 0.001")
for kind in ("proportional", "rank"):
    gains = needed[None] / needed[kind]
    report.compare(f"Uniform's updates over {kind}'s, {LENGTHS[0]} states", float(gains[0]), "a few", gains[0] > 0.8)
    holds = gains[-1] > max(5, 2 * gains[0])
    report.compare(f"The same with {LENGTHS[-1]} states", float(gains[-1]), "far more", holds)
report.finish()
