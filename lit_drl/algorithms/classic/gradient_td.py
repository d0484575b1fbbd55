"""Gradient TD: descent on the projected Bellman error, with a second set of weights h that predicts the TD error."""

from typing import Any

import numpy as np
import torch

from lit_drl.algorithms.classic.approximation import ROWS
from lit_drl.algorithms.classic.control import Control, best_actions
from lit_drl.algorithms.classic.expected import OnlinePrediction
from lit_drl.algorithms.classic.incremental import Incremental, Transition
from lit_drl.objectives.temporal import Stream, accumulate, gradient_corrected
from lit_drl.schedules import Schedule, checked


class Corrected(Incremental):
    """The rule is for linear values; a network would add a term in its Hessian.

    Args:
        helper_learning_rate: β, the step size of h: a number or a schedule. Default: a tenth of the default α.
    """

    kinds = ("tiles", "fourier", "one-hot", "raw", ROWS)
    has_traces = True

    def __init__(self, *, helper_learning_rate: Schedule | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.helper_learning_rate = checked("helper_learning_rate", helper_learning_rate)

    def build_networks(self) -> None:
        super().build_networks()
        # No buffer, as DDP would overwrite it with rank 0's before the ranks have averaged.
        self.helper = torch.nn.Parameter(torch.zeros_like(self.get_parameter("value_function.weights")), False)
        if self.helper_learning_rate is None:
            self.helper_learning_rate = self.default_learning_rate() / 10

    def start(self, envs: int) -> None:
        super().start(envs)
        self.h = self.helper.numpy()

    def follow_schedules(self) -> None:
        super().follow_schedules()
        self.rates = self.alpha, self.now(self.helper_learning_rate)

    def learned_arrays(self) -> list[np.ndarray]:
        return [self.w, self.h]

    def correct(self, stream: Stream, step: Transition, column: Any, next_column: Any, ratio: Any, gain: Any) -> Any:
        """One update, after z = ratio γλz + gain x."""
        error = step.error(self.w, column, next_column)
        accumulate(stream.trace, ratio * stream.discount * self.trace_decay, step.x, column, gain)
        now, following = (step.x, column), (step.next_x, next_column)
        bootstrap = step.discount * (1 - self.trace_decay)
        gradient_corrected(self.w, self.h, stream.trace, now, following, error, bootstrap, self.rates)
        return error


class GTD(OnlinePrediction, Corrected):
    """GTD(λ) (Maei, 2011), which at λ = 0 is TDC (Sutton et al., 2009)."""

    def learn(self, stream: Stream, step: Transition) -> float:
        return self.correct(stream, step, 0, 0, step.ratio, step.ratio)


class GQ(Control, Corrected):
    """GQ(λ) (Maei and Sutton, 2010) for the greedy policy, as in Greedy-GQ. Ties for the best action are drawn."""

    def learn(self, stream: Stream, step: Transition) -> float:
        best = best_actions(step.x.values(self.w).tolist(), step.legal)
        explored = self.exploration * len(best) / len(step.legal)
        ratio = 1 / (1 - self.exploration + explored) if step.action in best else 0.0
        next_action = self.one_of(best_actions(step.next_x.values(self.w).tolist(), step.next_legal))
        return self.correct(stream, step, step.action, next_action, ratio, 1.0)
