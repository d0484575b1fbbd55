"""Sutton and Barto, figure 6.5: the maximum of noisy estimates lures Q-learning to a losing bet, but not double Q."""

import numpy as np
from _episodes import first_episodes
from _report import Report

from lit_drl import QLearning

RUNS, EPISODES = 200, 300


def bets(double_q, seed):
    model, wrong = QLearning(gamma=1, epsilon=0.1, learning_rate=0.1, double_q=double_q), []
    first_episodes(model, "lit_drl/MaximizationBias-v0", EPISODES, seed, lambda action: wrong.append(action == 0))
    return wrong[:EPISODES]


report = Report("Maximisation bias")
for name, double_q, published in ("Q-learning", False, 94), ("Double Q-learning", True, 52):
    percent = 100 * np.mean([bets(double_q, seed) for seed in range(RUNS)], axis=0)
    report.axes.plot(percent, label=name)
    peak = np.convolve(percent, np.ones(3) / 3, "valid").max()  # the highest of noisy points is biased too
    report.compare(f"{name}: peak of the wrong action, %", peak, published, abs(peak - published) < 7)
report.axes.set(xlabel="Episode", ylabel="Wrong action, %")
report.finish()
