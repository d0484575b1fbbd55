"""Q-learning and Q(λ) (Watkins, 1989), with double estimates as a part (van Hasselt, 2010)."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from lit_drl.algorithms.classic.control import Control, best_actions, best_value
from lit_drl.algorithms.classic.incremental import Incremental, Transition
from lit_drl.errors import UsageError
from lit_drl.objectives.temporal import Point, Stream, semi_gradient


def q_step(weights: np.ndarray, trace: np.ndarray | None, decay: float, step: Transition, alpha: float) -> float:
    """δ = r + γ max q(s', ·) - q(s, a), z = decay z + ∇q(s, a) and w += αδz. Returns δ."""
    target = step.reward + step.discount * best_value(step.next_x.values(weights).tolist(), step.next_legal)
    error = target - step.x.values(weights).item(step.action)
    semi_gradient(weights, trace, decay, step.x, step.action, 1.0, alpha * error)
    return error


class MeanOfHalves(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        first, second = values.chunk(2, -1)
        return (first + second) / 2


class QLearning(Control, Incremental):
    """Learns the greedy policy's values. An action that is not greedy clears the trace.

    Args:
        double_q: Keep two estimates. Each step updates one, by the other's value of its best next action.
    """

    def __init__(self, *, double_q: bool = False, **settings: Any) -> None:
        super().__init__(**settings)
        self.double_q = double_q
        if double_q and self.trace_decay:
            raise UsageError("double_q has no traces. Set trace_decay to 0, or leave double_q unset.")

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return super().outputs * (1 + self.double_q)

    def make_q_network(self) -> nn.Module:
        return nn.Sequential(self.value_function, MeanOfHalves()) if self.double_q else self.value_function

    def action_values(self, x: Point) -> list[float]:
        values = x.values(self.w).tolist()
        if self.double_q:
            return [first + second for first, second in zip(values, values[len(values) // 2 :], strict=False)]
        return values

    def learn(self, stream: Stream, step: Transition) -> float:
        if self.double_q:
            return self._learn_one_of_two(step)
        decay = stream.discount * self.trace_decay
        if decay and step.action not in best_actions(self.action_values(step.x), step.legal):
            decay = 0.0
        return q_step(self.w, stream.trace, decay, step, self.alpha)

    def _learn_one_of_two(self, step: Transition) -> float:
        next_values = step.next_x.values(self.w).tolist()
        actions = len(next_values) // 2
        own = self.one_of((0, actions))  # the first column of each estimate
        best = self.one_of(best_actions(next_values[own : own + actions], step.next_legal))
        error = step.error(self.w, own + step.action, actions - own + best)
        step.x.add_gradient(self.w, own + step.action, self.alpha * error)
        return error
