"""Sutton and Barto, figure 12.10: SARSA(λ) with replacing traces on MountainCar. The control is λ = 0."""

import numpy as np
from _episodes import first_episodes
from _report import Report

from lit_drl import Sarsa

RUNS = 10


def lengths(trace_decay, alpha, seed):
    model = Sarsa(
        gamma=1, epsilon=0, tilings=8, tiles=8, trace_decay=trace_decay, replacing=True, learning_rate=alpha / 8
    )
    return first_episodes(model, "MountainCar-v0", 50, seed, max_episode_steps=5000)[:, 1]


report = Report("SARSA(λ) on MountainCar, with 8 tilings")
for trace_decay, alpha, published in (0.95, 1.0, 180), (0, 1.5, 228):
    curve = np.mean([lengths(trace_decay, alpha, seed) for seed in range(RUNS)], axis=0)
    report.axes.semilogy(curve, label=f"λ = {trace_decay}")
    steps = curve.mean()
    report.compare(
        f"Steps in each of 50 episodes, λ = {trace_decay}", steps, published, abs(steps / published - 1) < 0.1
    )
report.axes.set(xlabel="Episode", ylabel="Steps")
report.finish()
