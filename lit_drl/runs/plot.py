"""Learning curves over seeds."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lit_drl.errors import UsageError
from lit_drl.runs.aggregates import bootstrap_interval, interquartile_mean
from lit_drl.storing import atomic_write

MOST_POINTS = 100
LINE_STYLES = ("-", "--", ":", "-.")  # one for each round through the ten colours


class Curve(NamedTuple):
    frames: np.ndarray
    values: np.ndarray


def check_plot_name(path: Path) -> None:
    if path.suffix not in (".png", ".svg", ".pdf"):
        raise UsageError(f"Cannot draw to '{path}'. Give a file that ends in .png, .svg or .pdf.")


def aligned(curves: list[Curve]) -> Curve:
    """The curves on common frames, with values of shape [frames, runs]. A run that ended keeps its last value."""
    frames = np.unique(np.concatenate([curve.frames for curve in curves]))
    frames = frames[frames >= max(curve.frames[0] for curve in curves)]
    frames = frames[:: -math.ceil(len(frames) / MOST_POINTS)][::-1]
    return Curve(frames, np.stack([np.interp(frames, *curve) for curve in curves], -1))


def plot_curves(groups: dict[str, list[Curve]], metric: str, path: Path) -> None:
    """Draws each group's interquartile mean, within its bootstrap interval."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # Labels hold users' text, in which a $ starts no formula.
    with rc_context({"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}):
        figure = Figure(figsize=(8, 4.5))
        axes, lines = figure.subplots(), []
        for index, curves in enumerate(groups.values()):
            frames, values = aligned(curves)
            style = LINE_STYLES[index // 10 % len(LINE_STYLES)]
            lines += axes.plot(frames, interquartile_mean(values), style, marker="o" if len(frames) == 1 else "")
            low, high = np.transpose([bootstrap_interval(scores) for scores in values])
            axes.fill_between(frames, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        axes.set(xlabel="frames", ylabel=f"{metric} (IQM, 95% interval)")
        axes.grid(alpha=0.3)
        labels = [f"{label} (n={len(curves)})" for label, curves in groups.items()]
        axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(0, -0.15), frameon=False, fontsize="small")
        with atomic_write(path.expanduser()) as file:
            figure.savefig(file, format=path.suffix[1:], dpi=150, bbox_inches="tight")
