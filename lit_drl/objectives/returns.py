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
