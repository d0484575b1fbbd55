"""The rules that learn from one step at a time. They change NumPy arrays in place.

A `column` picks one output: an action, or 0 for a state's value. With `EVERY` column, each is a prediction of its
own, and the numbers that go with it are vectors.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

EVERY = slice(None)


class Point(Protocol):
    """A value function at one observation."""

    def values(self, weights: np.ndarray) -> np.ndarray: ...

    def add_gradient(self, array: np.ndarray, column: Any, scale: Any) -> None:
        """Adds `scale` times the gradient of one output to an array that is shaped like the weights."""


@dataclass(slots=True)
class Stream:
    """What one env's episode so far leaves to its next step."""

    trace: Any  # z, shaped like the weights; None for a rule that has none
    discount: Any = 0.0  # γ of the last step; 0 at an episode's start, which clears the trace
    followon: float = 0.0  # ρF of the last step, for emphatic TD
    action: int | None = None  # chosen already, by SARSA

    def cut(self) -> None:
        self.discount, self.action = 0.0, None


def accumulate(trace: np.ndarray, decay: Any, x: Point, column: Any, gain: Any = 1.0) -> None:
    """z = decay z + gain ∇v."""
    trace *= decay
    x.add_gradient(trace, column, gain)


def semi_gradient(
    weights: np.ndarray, trace: np.ndarray | None, decay: float, x: Point, column: int, gain: float, step: float
) -> None:
    """`accumulate`, then w += αδ z, where `step` is αδ. Without a trace, only the active weights are touched."""
    if trace is None:
        x.add_gradient(weights, column, gain * step)
    else:
        accumulate(trace, decay, x, column, gain)
        weights += step * trace


def gradient_corrected(
    weights: np.ndarray,
    helper: np.ndarray,
    trace: np.ndarray,
    now: tuple[Point, Any],
    following: tuple[Point, Any],
    error: Any,
    bootstrap: Any,
    rates: tuple[float, float],
) -> None:
    """w += α(δz - γ(1 - λ)(z·h)x') and h += β(δz - (h·x)x), where `bootstrap` is γ(1 - λ) (Maei, 2011)."""
    (x, column), (next_x, next_column), (alpha, beta) = now, following, rates
    overlap = (trace * helper).sum(0) if column is EVERY else np.vdot(trace, helper)
    expected_error = x.values(helper)[column]
    weights += alpha * error * trace
    next_x.add_gradient(weights, next_column, -alpha * bootstrap * overlap)
    helper += beta * error * trace
    x.add_gradient(helper, column, -beta * expected_error)
