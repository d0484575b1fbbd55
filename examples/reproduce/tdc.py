"""Sutton and Barto, figure 11.5: TDC on Baird's example. The control has β = 0, which makes it off-policy TD."""

import numpy as np
from _baird import plot, projected_bellman_error, value_error, weights
from _report import Report

from lit_drl import GTD

report = Report("TDC on Baird's example, with α = 0.005 and β = 0.05")
# Importance ratios of 0 and 7 scatter single runs widely, so those get more room.
for name, runs, room in ("expected", 1, 0.1), ("median of 21 sampled runs", 21, 0.6):
    settings = {"learning_rate": 0.005, "helper_learning_rate": 0.05, "expected": runs == 1}
    history = np.array([weights(GTD, 1000, seed, **settings) for seed in range(runs)])
    projected, value = (np.median(error(history), 0) for error in (projected_bellman_error, value_error))
    plot(report.axes, projected, label=f"Projected Bellman error, {name}")
    plot(report.axes, value, label=f"Value error, {name}")
    report.compare(f"Projected Bellman error, {name}", projected[-1], "near 0", projected[-1] < room / 2)
    report.compare(f"Value error, {name}", value[-1], 1.9, abs(value[-1] - 1.9) < room)
control = projected_bellman_error(weights(GTD, 1000, learning_rate=0.005, helper_learning_rate=0, expected=True))
report.compare("Control: projected Bellman error at β = 0", control[-1], "grows", control[-1] > 2 * control[0])
report.finish()
