"""Maximum causal entropy on a known model: the soft-optimal policy, and the likelihood of an expert under it."""

import dataclasses

import numpy as np

from lit_drl.objectives.planning import Model

MOST_ITERATIONS = 100  # of a Newton's method, which needs a handful


def soft_optimum(model: Model, gamma: float, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """V = log Σₐ exp Q and log π = Q - V, by soft policy iteration from `values`."""
    for _ in range(MOST_ITERATIONS):
        action_values = np.where(model.legal, model.action_values(values, gamma), -np.inf)
        backed_up = np.logaddexp.reduce(action_values, axis=1)
        log_policy = action_values - backed_up[:, None]
        if np.allclose(backed_up, values, rtol=1e-11, atol=1e-10):
            break
        surprise = -np.where(model.legal, log_policy, 0)[model.state, model.action]
        values = dataclasses.replace(model, reward=model.reward + surprise).evaluate(np.exp(log_policy), gamma)
    return backed_up, log_policy


def arrival_gap(model: Model, gamma: float, policy: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """How much more often the expert reaches each state than `policy` does. `visits` are its discounted (s, a).

    It is the gradient of Σ visits · log π in a reward on the state reached. The policy starts wherever the model does
    not account for the expert's visits: at its first states, less the states where its episodes were cut off.
    """
    count = model.shape[0]
    shown = visits[model.state, model.action] * model.chance
    sources = visits.sum(1) - gamma * np.bincount(model.reached, np.where(model.terminated, 0, shown), count)
    occupancy = np.linalg.solve(model.system(policy, gamma).T, sources)
    own = occupancy[model.state] * policy[model.state, model.action] * model.chance
    return np.bincount(model.reached, shown - own, count)
