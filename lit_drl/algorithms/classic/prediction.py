"""Prediction: learning the values of a stated policy, from the actions of another."""

from bisect import bisect
from itertools import accumulate
from typing import Any

import numpy as np

from lit_drl.acting.stated import Following, Policies, StatedPolicy, as_lists
from lit_drl.algorithms.classic.base import ValueMethod
from lit_drl.algorithms.classic.incremental import RATIO
from lit_drl.contracts import ACTION, Arrays
from lit_drl.errors import UsageError
from lit_drl.networks.value_functions import count_rows


class Prediction(ValueMethod):
    """A policy is a list of each action's chance, a table with such a row per state, or a function that gives one.

    The model's own policy, which is evaluated and shipped, is the target policy.

    Args:
        target_policy: The policy whose state values are learned. Default: the behaviour policy.
        behaviour_policy: The policy that acts. Default: the target policy, or if neither is given, uniform.
    """

    def __init__(
        self,
        *,
        target_policy: StatedPolicy | None = None,
        behaviour_policy: StatedPolicy | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.target_policy, self.behaviour_policy = as_lists(target_policy), as_lists(behaviour_policy)

    def target_policies(self) -> dict[str, Any]:
        return {"target_policy": self.behaviour_policy if self.target_policy is None else self.target_policy}

    def make_actor(self) -> Following:
        behaviour = self.target_policy if self.behaviour_policy is None else self.behaviour_policy
        self.policies = Policies({"behaviour_policy": behaviour} | self.target_policies(), self.spaces)
        _require_coverage(self.policies.table)
        target = Policies(Prediction.target_policies(self), self.spaces)
        if target.functions:
            self.execution = "eager"  # Python code cannot be captured
        return Following(target)

    def behave(self, inputs: Arrays) -> Arrays:
        """Actions, with the importance ratio ρ of each target policy."""
        count = count_rows(inputs)
        actions, ratios = np.empty(count, np.int64), np.empty((count, self.outputs))
        for env in range(count):
            chances = self.policies.at(inputs, env)
            if self.policies.functions:
                _require_coverage(chances[None])
            edges = list(accumulate(chances[0].tolist()))
            actions[env] = action = bisect(edges, self.rng.random() * edges[-1])
            ratios[env] = chances[1:, action] / chances.item(0, action)
        return {ACTION: actions, RATIO: ratios}


def _require_coverage(chances: np.ndarray) -> None:
    if ((chances[:, :1] == 0) & (chances[:, 1:] > 0)).any():
        raise UsageError("behaviour_policy never takes an action that a target policy takes. Give that one a chance.")
