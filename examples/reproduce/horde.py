"""Horde answers 32 questions about four policies from one random walk in a grid, checked against exact answers.

There is no small published experiment. The control ignores who acted, and so learns about the random walk.
"""

import itertools

import numpy as np
from _report import Report, fit

from lit_drl import Horde, Linear, RLDataModule, make_env

ENV, INNER = "lit_drl/Gridworld-v0", range(1, 15)
POLICIES = 0.1 + 0.6 * np.eye(4)  # each leans one way
ROW = np.arange(16) // 4
CUMULANTS = [None, 1.0 * (ROW == 0)]  # the reward, and time spent in the top row
GAMMAS = [0.0, 0.5, 0.9, 0.9 * (ROW != 3)]  # the last ends at the bottom row
QUESTIONS = [{"policy": p, "cumulant": c, "gamma": g} for p, c, g in itertools.product(POLICIES, CUMULANTS, GAMMAS)]


def exact(policy, cumulant, gamma):
    onward, gains = np.zeros((16, 16)), np.zeros(16)
    for state, choices in make_env(ENV).unwrapped.P.items():
        for action, ((_, reached, reward, ended),) in choices.items():
            gains[state] += policy[action] * (reward if cumulant is None else cumulant[reached])
            onward[state, reached] += policy[action] * np.broadcast_to(gamma, 16)[reached] * (not ended)
    return np.linalg.solve(np.eye(16) - onward, gains)[INNER]


def answers(questions):
    # A table is stable without the gradient correction, which a larger helper rate would only let slow it.
    model = Horde(questions=questions, trace_decay=0.4, learning_rate=Linear(0.02, 0), helper_learning_rate=1e-5)
    return fit(model, RLDataModule(ENV, 100_000), seed=0).values(INNER).T


report = Report("Horde against exact values")
truth = np.array([exact(**question) for question in QUESTIONS])
for name, questions, right in (
    ("Control: no importance ratios", [question | {"policy": None} for question in QUESTIONS], False),
    ("Horde", QUESTIONS, True),
):
    learned = answers(questions)
    errors = np.sqrt(np.square(learned - truth).mean(1)) / np.abs(truth).max(1)  # RMS, as a share of the largest
    report.axes.plot(truth.ravel(), learned.ravel(), ".", label=name)
    report.compare(
        f"{name}: the worst question's relative error",
        errors.max(),
        "0" if right else "large",
        (errors.max() < 0.05) == right,
    )
report.axes.set(xlabel="Exact", ylabel="Learned")
report.finish()
