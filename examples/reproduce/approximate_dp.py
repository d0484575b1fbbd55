"""Tsitsiklis and Van Roy (Sutton and Barto, example 11.1): exact least-squares fits diverge, though every value is 0.

The controls are a discount below 5 / (6 - 4ε), and a table.
"""

import numpy as np
from _report import Report, fit

from lit_drl import ADP, RLDataModule

EXIT = 0.01

report = Report(f"Approximate dynamic programming, with ε = {EXIT}")
for name, gamma, features, published in (
    ("γ = 0.99", 0.99, [[1], [2]], 0.99 * (6 - 4 * EXIT) / 5),
    ("γ = 0.8", 0.8, [[1], [2]], 0.8 * (6 - 4 * EXIT) / 5),
    ("γ = 0.99 with a table", 0.99, "one-hot", 0.99 * (1 - EXIT)),
):
    model, values = ADP(gamma=gamma, features=features, initial_weights=1), []
    data = RLDataModule("lit_drl/TsitsiklisVanRoy-v0", 30, rollout_steps=1, env_kwargs={"exit_chance": EXIT})
    fit(model, data, 0, lambda model, _, values=values: values.append(model.values([0])[0]))
    growth = np.divide(values[1:], values[:-1])
    report.axes.semilogy(values, label=name)
    report.compare(f"Growth per iteration, {name}", growth.mean(), f"{published:.4g}", np.allclose(growth, published))
report.axes.set(xlabel="Iteration", ylabel="Value of the first state")
report.finish()
