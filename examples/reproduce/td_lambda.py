"""Sutton and Barto, figure 12.6: TD(λ) on the 19-state random walk. The control is λ = 0, at its best step size."""

import numpy as np
from _episodes import first_episodes
from _report import Report

from lit_drl import TDLambda

RUNS, TRUTH = 50, np.arange(-9, 10) / 10


def errors(trace_decay, alpha, seed):
    """The RMS error after each of the first 10 episodes."""
    model, seen = TDLambda(gamma=1, trace_decay=trace_decay, learning_rate=alpha), []
    first_episodes(model, "lit_drl/RandomWalk-v0", 10, seed, lambda _: seen.append(model.values(range(19))))
    return np.sqrt(np.square(seen[1:11] - TRUTH).mean(1))


report = Report("TD(λ) on the random walk")
for trace_decay, alpha, published in (0.8, 0.3, 0.26), (0, 0.85, 0.35):
    curve = np.mean([errors(trace_decay, alpha, seed) for seed in range(RUNS)], axis=0)
    name = f"λ = {trace_decay}, α = {alpha}"
    report.axes.plot(range(1, 11), curve, label=name)
    report.compare(f"RMS error, {name}", curve.mean(), published, abs(curve.mean() - published) < 0.03)
report.axes.set(xlabel="Episode", ylabel="RMS error")
report.finish()
