"""Envs that are a table of transitions, in the form of Gymnasium's toy-text envs, and reading such a table."""

from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

from lit_drl.errors import UsageError
from lit_drl.objectives.planning import Model

# By state, then action: a list of (probability, next state, reward, terminated). Illegal actions are left out.
Table: TypeAlias = dict[int, dict[int, list[tuple[float, int, float, bool]]]]
NO_MODEL = (
    "This method needs the env's model: Discrete observations, and a table P[state][action] of "
    "(probability, next state, reward, terminated), as FrozenLake has. Without one, use FittedQ or DynaQ."
)


class TableEnv(gym.Env):
    """Samples from `P`, starting in any of `starts` with equal chance."""

    def __init__(self, table: Table, starts: list[int]) -> None:
        self.P, self.starts = table, starts
        actions = range(max(map(len, table.values())))
        self.observation_space, self.action_space = Discrete(len(table)), Discrete(len(actions))
        self.initial_state_distrib = np.bincount(starts, minlength=len(table)) / len(starts)
        masks = np.array([[action in table[state] for action in actions] for state in range(len(table))])
        self._masks = None if masks.all() else masks

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.state = self.starts[self.np_random.integers(len(self.starts))]
        return self.state, self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        draw = self.np_random.random()
        for outcome in self.P[self.state][int(action)]:
            if (draw := draw - outcome[0]) < 0:
                break
        _, self.state, reward, terminated = outcome
        return self.state, reward, terminated, False, self._info()

    def _info(self) -> dict:
        return {} if self._masks is None else {"action_mask": self._masks[self.state].copy()}


def read_model(env: gym.Env) -> Model:
    """The env's table `P` as arrays, with states and actions counted from 0."""
    while isinstance(env, TimeLimit | OrderEnforcing | PassiveEnvChecker | RecordEpisodeStatistics):
        env = env.env
    states, actions = env.observation_space, env.action_space
    if isinstance(env, gym.Wrapper) and hasattr(env.unwrapped, "P"):
        raise UsageError(f"The env's table P knows nothing of the wrapper {type(env).__name__}. Remove the wrapper.")
    if not (hasattr(env, "P") and isinstance(states, Discrete) and isinstance(actions, Discrete)):
        raise UsageError(NO_MODEL)
    try:
        rows = [
            (state - states.start, action - actions.start, chance, reached - states.start, reward, ended)
            for state, choices in env.P.items()
            for action, outcomes in choices.items()
            for chance, reached, reward, ended in outcomes
        ]
        columns = [np.array(column) for column in zip(*rows, strict=True)]
        model = Model((int(states.n), int(actions.n)), getattr(env, "initial_state_distrib", None), *columns)
        totals = model.expectation(1.0)
        sound = np.allclose(totals[model.legal], 1) and model.legal.any(1).all()
        sound = sound and 0 <= model.reached.min() <= model.reached.max() < states.n
    except (AttributeError, TypeError, ValueError):
        sound = False
    if not sound:
        raise UsageError(
            "The env's table P is not a model. Make it a dict by state of dicts by action, each with a list of "
            "(probability, next state, reward, terminated) whose probabilities sum to 1."
        )
    return model
