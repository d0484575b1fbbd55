"""Summing up a few seeds, as Agarwal et al. (2021) advise."""

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000


def interquartile_mean(scores: ArrayLike) -> np.ndarray:
    """The mean along the last axis, without the lowest and the highest quarter (rounded down)."""
    ordered = np.sort(scores, axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(-1)


def bootstrap_interval(scores: ArrayLike) -> tuple[float, float]:
    """The 95% percentile interval of the interquartile mean of one score per seed."""
    ordered = np.sort(scores)  # so that the order of the runs does not matter
    resampled = np.random.default_rng(0).choice(ordered, (RESAMPLES, len(ordered)))
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)
