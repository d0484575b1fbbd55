"""Bellman's operators on a known model. Values are [states]; action values and policies are [states, actions]."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lit_drl.errors import TrainingError


@dataclass(frozen=True)
class Model:
    """A finite MDP. Each array from `state` on has one entry per outcome."""

    shape: tuple[int, int]  # states, actions
    starts: np.ndarray | None  # the chance of each first state, if known
    state: np.ndarray
    action: np.ndarray
    chance: np.ndarray
    reached: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray

    @property
    def outcomes(self) -> tuple[np.ndarray, ...]:
        return self.state, self.action, self.chance, self.reached, self.reward, self.terminated

    @cached_property
    def legal(self) -> np.ndarray:
        return self.expectation(1.0) > 0

    def expectation(self, by_outcome: np.ndarray | float) -> np.ndarray:
        pairs = np.ravel_multi_index((self.state, self.action), self.shape)
        return np.bincount(pairs, self.chance * by_outcome, self.shape[0] * self.shape[1]).reshape(self.shape)

    def action_values(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """E[r + γ v(s') | s, a]."""
        return self.expectation(self.reward + gamma * np.where(self.terminated, 0, values[self.reached]))

    def greedy(self, action_values: np.ndarray) -> np.ndarray:
        """The policy that shares its chance among the best actions, as far as rounding can tell them."""
        legal_values = np.where(self.legal, action_values, -np.inf)
        best = np.isclose(legal_values, legal_values.max(1, keepdims=True), rtol=1e-12, atol=0)
        return best / best.sum(1, keepdims=True)

    def system(self, policy: np.ndarray, gamma: float) -> np.ndarray:
        """I - γ P under `policy`."""
        system = np.eye(self.shape[0])
        onward = np.where(self.terminated, 0, gamma * self.chance * policy[self.state, self.action])
        np.subtract.at(system, (self.state, self.reached), onward)
        return system

    def evaluate(self, policy: np.ndarray, gamma: float) -> np.ndarray:
        """The solution of v = r + γ P v under `policy`."""
        system = self.system(policy, gamma)
        if gamma == 1 and np.linalg.matrix_rank(system) < len(system):
            raise TrainingError("The policy never ends some episodes, so it has no values at gamma 1. Lower gamma.")
        return np.linalg.solve(system, (policy * self.expectation(self.reward)).sum(1))
