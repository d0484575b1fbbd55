"""Sutton and Barto, figure 8.2: planning finds the maze's short path in fewer episodes. The control does not plan."""

import numpy as np
from _episodes import first_episodes
from _report import Report

from lit_drl import DynaQ

RUNS, SHORT = 30, 25  # the shortest path has 14 steps, and exploration adds a few

report = Report("Dyna-Q in the maze")
for steps, published in (0, 25), (5, 5), (50, 3):
    models = (DynaQ(gamma=0.95, epsilon=0.1, learning_rate=0.1, planning_steps=steps) for _ in range(RUNS))
    runs = [first_episodes(model, "lit_drl/DynaMaze-v0", 50, seed)[:, 1] for seed, model in enumerate(models)]
    lengths = np.mean(runs, axis=0)
    report.axes.plot(range(2, 51), lengths[1:], label=f"{steps} planning steps")
    needed = 1 + int(np.argmax(np.append(lengths, 0) < SHORT))
    holds = abs(needed - published) <= max(2, published / 4)
    report.compare(f"Episodes to a path under {SHORT} steps, planning {steps}", needed, published, holds)
report.axes.set(xlabel="Episode", ylabel="Steps")
report.finish()
