"""Playing seeded episodes with a policy."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lit_drl.acting.policy import Policy
from lit_drl.envs.batch import EnvBatch

log = logging.getLogger(__name__)

# A greedy policy can circle for ever in an env that has no time limit.
STEP_LIMIT = 10_000


@dataclass(frozen=True)
class Scores:
    """The env's own returns, one per episode, of a policy that was trained on `frames` frames."""

    frames: int
    returns: list[float]

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_return(self) -> float:
        return float(np.std(self.returns))


def play(
    policy: Policy,
    envs: EnvBatch,
    episodes: int,
    seed: int,
    stochastic: bool,
    has_time_limit: bool,
    before_step: Callable[[], None] = lambda: None,
) -> Scores:
    """Episode i is seeded with `seed + i` and played to its end, however many envs there are."""
    returns: list[float] = []
    cut_short = 0
    while len(returns) < episodes:
        inputs = envs.reset(seed + len(returns))
        policy.reset()
        count = min(envs.num_envs, episodes - len(returns))
        playing, totals, steps = np.arange(envs.num_envs) < count, np.zeros(envs.num_envs), 0
        while playing.any() and (has_time_limit or steps < STEP_LIMIT):
            before_step()
            step = envs.step(policy.act_on_arrays(inputs, stochastic))
            totals += playing * step.reward
            playing &= ~(step.terminated | step.truncated)
            inputs, steps = step.inputs, steps + 1
        returns += totals[:count].tolist()
        cut_short += playing.sum()
    if cut_short:
        log.warning(
            f"{cut_short} of {episodes} episodes were stopped after {STEP_LIMIT:,} steps, as the env has no "
            "time limit. Set data.max_episode_steps to choose one."
        )
    return Scores(policy.frames, returns)
