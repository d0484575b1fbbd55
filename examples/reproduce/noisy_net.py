"""The chain of Touati et al. (2019): noise on the weights reaches the far end of 50 states, and ε-greedy does not.

After each episode the greedy policy plays one. The chain counts as solved from the first of 20 best returns in a row.
"""

import numpy as np
from _report import Report, fit

from lit_drl import DQN, Linear, RLDataModule, make_env

ENV, LENGTH, SEEDS, MOST_EPISODES = "lit_drl/Chain-v0", 50, range(5), 600
STATES = np.tri(LENGTH, dtype=np.float32)


def greedy_return(policy):
    env, actions, total = make_env(ENV), policy.act_batch(STATES), 0
    (observation, _), ended = env.reset(), False
    while not ended:
        observation, reward, ended, _, _ = env.step(actions[int(observation.sum()) - 1])
        total += reward
    return total


def greedy_returns(seed, **exploration):
    returns, policies = [], []

    def is_solved(model, _):
        policies[:] = policies or [model.policy()]
        returns.append(greedy_return(policies[0]))
        return returns[-20:] == [10] * 20

    settings = {"hidden": [16, 16], "layer_norm": False, "n_step": 1, "target_period": 100, "learning_rate": 1e-3}
    steps = LENGTH + 8
    sizes = {"num_envs": 1, "rollout_steps": steps, "frames_per_update": 4, "batch_size": 32, "learning_starts": steps}
    fit(DQN(gamma=0.999, **settings, **exploration), RLDataModule(ENV, MOST_EPISODES * steps, **sizes), seed, is_solved)
    return returns


report = Report("NoisyNet on a chain of 50 states")
for label, exploration, published in (
    ("NoisyNet", {"noisy": True}, "200 to 500"),
    ("ε-greedy", {"epsilon": Linear(1, 0.1, frames=100 * (LENGTH + 8))}, "never"),
):
    curves = [greedy_returns(seed, **exploration) for seed in SEEDS]
    needed = np.median([len(curve) - 19 if len(curve) < MOST_EPISODES else np.inf for curve in curves])
    holds = needed <= 500 if label == "NoisyNet" else needed == np.inf
    report.compare(f"{label}: median episodes to solve", float(needed), published, holds)
    padded = [np.pad(curve, (0, MOST_EPISODES - len(curve)), "edge") for curve in curves]
    report.axes.plot(np.mean(padded, 0), label=label)
report.axes.set(xlabel="episodes", ylabel="greedy return, mean of seeds")
report.finish()
