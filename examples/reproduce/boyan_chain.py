"""Boyan (1999): least-squares methods on the 13-state chain. The control is TD(λ) on the same few episodes."""

import numpy as np
from _report import Report, fit

from lit_drl import LSPE, LSTD, RLDataModule, TDLambda
from lit_drl.envs.textbook import BOYAN_FEATURES

RUNS, PUBLISHED = 10, [-24, -16, -8, 0]


def weights(method, seed, **settings):
    """After every 100 frames."""
    model, history = method(gamma=1, trace_decay=0.4, features=BOYAN_FEATURES, **settings), []
    data = RLDataModule("lit_drl/BoyanChain-v0", 5000, rollout_steps=100)
    fit(model, data, seed, lambda model, _: history.append(model.w[:, 0].copy()))
    return history


report, early = Report("The Boyan chain, with λ = 0.4"), {}
for name, method, settings in (
    ("LSTD", LSTD, {}),
    ("LSPE", LSPE, {}),
    *((f"TD, α = {alpha}", TDLambda, {"learning_rate": alpha}) for alpha in (0.03, 0.1, 0.3)),
):
    runs = np.array([weights(method, seed, **settings) for seed in range(RUNS)])
    errors = np.sqrt(np.square(runs - PUBLISHED).mean(2)).mean(0)
    report.axes.loglog(100 * np.arange(1, len(errors) + 1), errors, label=name)
    early[name] = errors[:10].mean()
    if method is not TDLambda:
        mean = runs[:, -1].mean(0)
        report.compare(f"{name}: weights", mean.round(2), PUBLISHED, np.allclose(mean, PUBLISHED, atol=0.15))
ratio = min(error for name, error in early.items() if name.startswith("TD")) / early["LSTD"]
report.compare("Control: the best TD's error over LSTD's, first 1000 frames", ratio, "above 1", ratio > 1.5)
report.axes.set(xlabel="Frames", ylabel="RMS error of the weights")
report.finish()
