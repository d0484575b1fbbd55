"""TD(λ) and two ways to keep it stable off-policy. In each, δ = r + γ v(s') - v(s)."""

from typing import Any

import numpy as np

from lit_drl.algorithms.classic.expected import OnlinePrediction
from lit_drl.algorithms.classic.incremental import Transition
from lit_drl.errors import in_range
from lit_drl.objectives.temporal import Stream, semi_gradient


class TDLambda(OnlinePrediction):
    """TD(λ) (Sutton, 1988), with per-step importance ratios: z = ρ(γλz + ∇v(s)) and w += αδz."""

    def learn(self, stream: Stream, step: Transition) -> float:
        error, decay = step.error(self.w), step.ratio * stream.discount * self.trace_decay
        semi_gradient(self.w, stream.trace, decay, step.x, 0, step.ratio, self.alpha * error)
        return error


class EmphaticTD(OnlinePrediction):
    """ETD(λ) (Sutton, Mahmood and White, 2016), with an interest of 1 in every state.

    F = γρ₋₁F + 1, M = λ + (1 - λ)F, z = ρ(γλz + M∇v(s)) and w += αδz.
    """

    def default_learning_rate(self) -> float:
        return super().default_learning_rate() * max(1 - self.gamma, 0.01)  # on-policy, F tends to 1 / (1 - γ)

    def learn(self, stream: Stream, step: Transition) -> float:
        followon = stream.discount * stream.followon + 1
        emphasis = self.trace_decay + (1 - self.trace_decay) * followon
        error, decay = step.error(self.w), step.ratio * stream.discount * self.trace_decay
        semi_gradient(self.w, stream.trace, decay, step.x, 0, step.ratio * emphasis, self.alpha * error)
        stream.followon = step.ratio * followon
        return error


class ResidualGradient(OnlinePrediction):
    """Gradient descent on the squared TD error (Baird, 1995): w += αρδ(∇v(s) - φγ∇v(s')).

    This is the naive form, as a stream gives one sample of s'. It minimises the Bellman error only where the
    env and the target policy are deterministic.

    Args:
        residual: φ, from 0 for TD(0) to 1 for the whole gradient.
    """

    unused = {"trace_decay": 0.0}  # noqa: RUF012

    def __init__(self, *, residual: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.residual = in_range("residual", residual, 0, 1)

    def learn(self, stream: Stream, step: Transition) -> float:
        error = step.error(self.w)
        size = self.alpha * step.ratio * error
        change = self.w if self.kind != "network" else np.zeros_like(self.w)  # both gradients are at the old weights
        step.x.add_gradient(change, 0, size)
        step.next_x.add_gradient(change, 0, -size * self.residual * step.discount)
        if change is not self.w:
            self.w += change
        return error
