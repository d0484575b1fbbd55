"""Returns and advantages. Time is the first axis."""

from typing import TypeVar

import numpy as np
from torch import Tensor

Array = TypeVar("Array", np.ndarray, Tensor)


def discounted_sums(terms: Array, carry: Array) -> Array:
    """The recursion behind every return: sums[t] = terms[t] + carry[t] * sums[t + 1].

    `carry` is the discount times the trace, and 0 where the sum stops. Both are [T, ...].
    """
    sums = terms * 1
    for step in reversed(range(len(terms) - 1)):
        sums[step] += carry[step] * sums[step + 1]
    return sums


def generalized_advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    done: Array,
    gamma: float,
    trace: float,
) -> Array:
    """GAE(λ) (Schulman et al., 2016), with λ as `trace`. All are [T, ...].

    With `values` added it is the λ-return: the one-step target at 0, and the Monte Carlo return at 1,
    bootstrapped only where an episode or the rollout was cut off.
    """
    errors = rewards + gamma * next_values * ~terminated - values
    return discounted_sums(errors, gamma * trace * ~done)
