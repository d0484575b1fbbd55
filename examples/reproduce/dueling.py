"""The corridor of Wang et al. (2016, figure 3): the more actions do nothing, the more two streams gain over one.

As in the paper, the networks learn the values of a fixed ε-greedy policy by TD(0), from steps spread over all
states and actions.
"""

import numpy as np
import torch
from _report import Report, fit
from tensordict import TensorDict
from torch import nn

from lit_drl import DQN, RLDataModule, make_env
from lit_drl.algorithms.base import Objective

ENV, GAMMA, EPSILON, FRAMES, SEEDS = "lit_drl/Corridor-v0", 0.97, 0.001, 20_000, range(5)
STATES = TensorDict({"observation": torch.arange(1, 69)}, [68])


def policy_and_values(actions):
    """The ε-greedy policy around the best one, [states, actions], and its exact action values."""
    outcome = make_env(ENV).unwrapped.outcome
    following, reward, _ = np.moveaxis([[outcome(s, a) for a in range(actions)] for s in range(1, 69)], -1, 0)
    values = np.zeros((70, actions))
    for _ in range(500):
        policy = (1 - EPSILON) * np.eye(actions)[values.argmax(1)] + EPSILON / actions
        values[1:69] = reward + GAMMA * (policy * values).sum(1)[following.astype(int)]
    return policy, values[1:69]


class PolicyEvaluation(DQN):
    """DQN's networks and replay, with the loss of Expected SARSA for the policy `chances`."""

    def objectives(self):
        network = self.actor.q_network

        def loss(batch):
            with torch.no_grad():
                following = (network(batch["next"]) * self.chances[batch["next", "observation"]]).sum(-1)
            value = network(batch).gather(-1, batch["action"][:, None])[:, 0]
            return {"loss": (batch["next", "reward"] + batch["next", "discount"] * following - value).square()}

        return [Objective("train", loss, network.parameters())]


def errors(actions, dueling, seed):
    (policy, exact), curve = policy_and_values(actions), []

    def measure(model, _):
        with torch.no_grad():
            curve.append(np.mean((model.actor.q_network(STATES).numpy() - exact) ** 2))

    # The paper's networks: a layer of 50, and then one stream of 50 or two of 25.
    torch.manual_seed(seed)
    torso = nn.Sequential(nn.Linear(70, 50), nn.ReLU())
    nn.init.normal_(torso[0].weight)  # a one-hot input picks a single column
    settings = {"torso": torso, "hidden": [25 if dueling else 50], "layer_norm": False, "learning_rate": 1e-3}
    model = PolicyEvaluation(dueling=dueling, gamma=GAMMA, epsilon=1, n_step=1, **settings)
    model.register_buffer("chances", torch.tensor(policy, dtype=torch.float32))
    sizes = {"num_envs": 50, "rollout_steps": 4, "batch_size": 64, "learning_starts": 2000}
    fit(model, RLDataModule(ENV, FRAMES, env_kwargs={"actions": actions}, max_episode_steps=4, **sizes), seed, measure)
    return curve


report, leads = Report("Dueling networks in a corridor", panels=3), []
for axes, actions in zip(report.axes, (5, 10, 20), strict=True):
    single, dueling = (np.median([errors(actions, each, seed) for seed in SEEDS], 0) for each in (False, True))
    for label, curve in ("one stream", single), ("dueling", dueling):
        axes.semilogy(np.linspace(0, FRAMES, len(curve)), curve, label=label)
    axes.set(title=f"{actions} actions", xlabel="frames", ylabel="squared error")
    leads.append(float(single[-25:].mean() / dueling[-25:].mean()))
shown = ", ".join(f"{lead:.2f}" for lead in leads)
report.compare("One stream's error over dueling's, with 5, 10 and 20 actions", shown, "growing", leads == sorted(leads))
report.compare("With 20 actions", leads[-1], "above 1", leads[-1] > 1.2)
report.finish()
