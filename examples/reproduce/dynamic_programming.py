"""Sutton and Barto, figure 4.1: the values of the random policy in a 4×4 grid, and the optimal ones."""

import numpy as np
from _report import Report, fit

from lit_drl import PolicyIteration, RLDataModule, ValueIteration

report = Report("Dynamic programming on the 4×4 grid", panels=2)


def top_row(model, iterations, axes=None):
    data = RLDataModule("lit_drl/Gridworld-v0", iterations, rollout_steps=1)
    grid = fit(model, data, seed=0).values(range(16)).reshape(4, 4)
    if axes:
        axes.imshow(grid, cmap="Blues_r", alpha=0.6)
        for (row, column), value in np.ndenumerate(grid):
            axes.text(column, row, f"{value:.0f}", ha="center")
    return grid[0].round(2)


def compare(what, row, published):
    report.compare(what, row, published, np.allclose(row, published, atol=0.05))


RANDOM, uniform, (left, right) = [0, -14, -20, -22], [0.25] * 4, report.axes
left.set_title("The random policy"), right.set_title("The best policy")
compare("Random policy, by sweeps", top_row(ValueIteration(gamma=1, target_policy=uniform), 300, left), RANDOM)
compare("Random policy, solved exactly", top_row(PolicyIteration(gamma=1), 1), RANDOM)
compare(
    "Control: after 10 sweeps only", top_row(ValueIteration(gamma=1, target_policy=uniform), 10), [0, -6.1, -8.4, -9]
)
compare("Policy iteration", top_row(PolicyIteration(gamma=1), 3, right), [0, -1, -2, -3])
compare("Value iteration", top_row(ValueIteration(gamma=1), 3), [0, -1, -2, -3])
report.finish()
