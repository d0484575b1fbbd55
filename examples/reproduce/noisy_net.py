"""The chain of Touati et al. (2019): noise on the weights reaches the far end of 50 states, and ε-greedy does not.

The settings are those of the authors' code: one update per episode, and ε falling to 0.1 over 1,000 episodes. After
each episode the greedy policy plays one, and the chain counts as solved from the first of 100 best returns in a row.
Returns count once training has reached the far end: before that, a network can go right by accident alone.
Departures: a run gives up after 600 episodes, not 2,000, and the noise is held for an episode. With new noise at
every step, few runs solved it in that time. The control owes much to its slow schedule: at a steady ε of 0.1, the
first network's bias carries about a third of the runs to the far end.
"""

import numpy as np
from _report import Report, fit

from lit_drl import DQN, Linear, RLDataModule, make_env

ENV, LENGTH, SEEDS, MOST_EPISODES = "lit_drl/Chain-v0", 50, range(7), 600
STEPS, IN_A_ROW = LENGTH + 8, 100
STATES = np.tri(LENGTH, dtype=np.float32)


def greedy_return(policy):
    env, actions, total = make_env(ENV), policy.act_batch(STATES), 0
    (observation, _), ended = env.reset(), False
    while not ended:
        observation, reward, ended, _, _ = env.step(actions[int(observation.sum()) - 1])
        total += reward
    return total


def greedy_returns(seed, **exploration):
    returns, policies, rewarded = [], [], []

    def is_solved(model, experience):
        rewarded.extend(episode for episode in experience.episodes if episode.total_reward >= 1)
        policies[:] = policies or [model.policy()]
        returns.append(greedy_return(policies[0]) if rewarded else 0)
        return returns[-IN_A_ROW:] == [10] * IN_A_ROW

    settings = {"hidden": [16, 16], "layer_norm": False, "n_step": 1, "target_period": 100, "learning_rate": 1e-3}
    model = DQN(gamma=0.999, optimizer_kwargs={"eps": 1.5e-4}, **settings, **exploration)
    sizes = {"num_envs": 1, "rollout_steps": STEPS, "frames_per_update": STEPS, "batch_size": 32}
    fit(
        model, RLDataModule(ENV, MOST_EPISODES * STEPS, replay_size=10_000, learning_starts=0, **sizes), seed, is_solved
    )
    return returns


report = Report("NoisyNet on a chain of 50 states")
for label, exploration, published in (
    ("NoisyNet", {"noisy": True, "noise_period": "episode"}, "200 to 500"),
    ("ε-greedy", {"epsilon": Linear(1, 0.1, frames=1000 * STEPS)}, "never"),
):
    curves = [greedy_returns(seed, **exploration) for seed in SEEDS]
    needed = np.median([len(curve) - IN_A_ROW + 1 if len(curve) < MOST_EPISODES else np.inf for curve in curves])
    solved = sum(len(curve) < MOST_EPISODES for curve in curves)
    holds = needed <= 500 if label == "NoisyNet" else needed == np.inf
    report.compare(
        f"{label}: median episodes to solve", f"{needed:g} ({solved} of {len(SEEDS)} seeds)", published, holds
    )
    padded = [np.pad(curve, (0, MOST_EPISODES - len(curve)), "edge") for curve in curves]
    report.axes.plot(np.mean(padded, 0), label=label)
report.axes.set(xlabel="episodes", ylabel="greedy return, mean of seeds")
report.finish()
