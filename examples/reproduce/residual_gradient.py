"""Sutton and Barto, example 11.2: the naive residual gradient finds the wrong values. The control is TD."""

import numpy as np
from _report import Report, fit

from lit_drl import Linear, ResidualGradient, RLDataModule, TDLambda

report = Report("The A-split")
for place, (method, published) in enumerate([(ResidualGradient, [0.5, 0.75, 0.25]), (TDLambda, [0.5, 1, 0])]):
    model = fit(method(gamma=1, learning_rate=Linear(0.01, 0)), RLDataModule("lit_drl/ASplit-v0", 50_000), seed=0)
    values = model.values(range(3))
    report.axes.bar(np.arange(3) + 0.4 * place, values, 0.4, label=method.__name__, tick_label=list("ABC"))
    report.compare(f"{method.__name__}: A, B, C", values.round(3), published, np.allclose(values, published, atol=0.04))
report.finish()
