"""Sutton and Barto, figure 11.2: off-policy TD diverges on Baird's example. Each control drops one of the triad."""

import numpy as np
from _baird import TRIAD, X, plot, value_error, weights
from _report import Report

from lit_drl import TDLambda

report = Report("The deadly triad on Baird's example", panels=2)
history = weights(TDLambda, 1000, learning_rate=0.01, expected=True)
last = history[-1]
report.compare("w₈ after 1000 expected updates", last[7], 335.0, abs(last[7] - 335.0) < 0.05)
report.compare("w₁ to w₆", f"{last[0]:.2f}", 114.43, np.allclose(last[:6], 114.43, atol=0.005))
plot(report.axes[0], history[:, [0, 6, 7]], label=["w₁ to w₆", "w₇", "w₈"])

first = X @ TRIAD["initial_weights"]
controls = {
    "all three": {},
    "on-policy": {"target_policy": TRIAD["behaviour_policy"]},
    "a table": {"features": "one-hot", "initial_weights": first, "learning_rate": 0.1},
    "no bootstrapping, as γ = 0": {"gamma": 0.0},
}
for name, change in controls.items():
    history = weights(TDLambda, 30_000, **{"learning_rate": 0.01} | change)
    errors = np.sqrt(np.square(history).mean(1)) if "features" in change else value_error(history)
    plot(report.axes[1], errors, 30_000, label=name)
    holds = errors[-1] < 1 if change else errors[-1] > 1000
    report.compare(f"Sampled value error, from 5.3: {name}", errors[-1], "falls" if change else "diverges", holds)
report.axes[1].set(yscale="log", ylim=(1e-3, 1e6), ylabel="Value error")
report.finish()
