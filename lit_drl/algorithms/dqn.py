"""Deep Q-learning (Mnih et al., 2013 and 2015), with double, dueling and n-step as parts."""

from typing import Any, Literal

import torch
from gymnasium.spaces import Discrete
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import huber_loss, mse_loss

from lit_drl.acting.actors import EpsilonGreedy, best_legal
from lit_drl.algorithms.base import Algorithm, Objective
from lit_drl.contracts import ACTION, DISCOUNT, LOSS, NEXT, REWARD, ReplayPlan
from lit_drl.errors import in_range, one_of, positive, whole
from lit_drl.networks.layers import training
from lit_drl.networks.q_network import QNetwork
from lit_drl.objectives.loss import Loss
from lit_drl.objectives.targets import PeriodicCopy, TargetUpdate, target_copy
from lit_drl.schedules import Linear, Schedule, checked


def value_of(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


class QLearningLoss(Loss):
    """The error of Q(s, a) against r + γᵏ Q⁻(s', a'), where a' is the best by Q⁻, or by Q if `double`."""

    # TorchRL's DQNLoss runs target and online networks in one mode, which breaks dropout and BatchNorm.
    def __init__(self, online: nn.Module, target: nn.Module, double: bool, huber: bool, scale: float = 1) -> None:
        super().__init__()
        self.online, self.target, self.is_double, self.scale = online, target, double, scale
        self.distance = huber_loss if huber else mse_loss

    def forward(self, batch: TensorDict) -> TensorDict:
        with torch.no_grad():
            following = batch[NEXT]
            next_values = self.target(following)
            next_action = best_legal(self.online(following) if self.is_double else next_values, following)
            target = batch[REWARD] + batch[DISCOUNT] * value_of(next_values, next_action)
        with training(self.online):
            value = value_of(self.online(batch), batch[ACTION])
        loss = self.scale * self.distance(value, target, reduction="none")
        return TensorDict({LOSS: loss, "q_value": value}, batch.batch_size)


class DQN(Algorithm):
    """Q-learning from a replay, with a target network and ε-greedy exploration.

    The defaults go beyond the papers; the `dqn-2013` and `dqn-2015` configs are the papers' own.
    n-step targets have no off-policy correction, as in Rainbow.

    Args:
        epsilon: The chance of a random action in training: a number, or a schedule such as
            {start: 1, end: 0.05, frames: 1e5}.
        evaluation_epsilon: The chance of a random action when the policy is asked to be stochastic.
        target_network: Bootstrap from a periodic copy of the network, not from the network itself.
        target_period: Frames between copies to the target network.
        double_q: Choose the next action with the online network, and value it with the target network.
        dueling: Learn the state's value and the actions' advantages in separate streams.
        n_step: Rewards summed before bootstrapping.
        td_loss: `huber` clips the error's gradient at ±1; `squared` does not.
        loss_scale: Multiplies the mean loss. Set to the batch size, it sums over the batch.
    """

    action_spaces = (Discrete,)

    def __init__(
        self,
        *,
        epsilon: Schedule | None = None,
        evaluation_epsilon: float = 0.05,
        target_network: bool = True,
        target_period: int | None = None,
        double_q: bool | None = None,
        dueling: bool = False,
        n_step: int = 3,
        td_loss: Literal["huber", "squared"] = "huber",
        loss_scale: float = 1.0,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.epsilon = checked("epsilon", epsilon, 1)
        self.evaluation_epsilon = in_range("evaluation_epsilon", evaluation_epsilon, 0, 1)
        self.target_network, self.double_q, self.dueling = target_network, double_q, dueling
        self.target_period: Any = None if target_period is None else whole("target_period", target_period)
        self.n_step = whole("n_step", n_step)
        self.td_loss = one_of("td_loss", td_loss, ("huber", "squared"))
        self.loss_scale = positive("loss_scale", loss_scale)

    def defaults(self) -> dict[str, Any]:
        images = self.spaces.has_images
        return {
            "epsilon": Linear(1.0, 0.01 if images else 0.05, fraction=0.1 if images else 0.2),
            "target_period": 2000 if images else 250,
            "double_q": self.target_network,
            "hidden": [512] if images else [128, 128],
            "layer_norm": True,
            "normalize_observations": images,
            "learning_rate": 2.5e-4 if images else Linear(1e-3, 1e-4),
            "max_grad_norm": 10.0,
        }

    def data_plan(self, total_frames: int) -> ReplayPlan:
        images = self.spaces.has_images
        return ReplayPlan(
            num_envs=8 if images else 4,
            rollout_steps=4 if images else 16,
            batch_size=32 if images else 128,
            frames_per_update=4,
            replay_size=100_000,
            learning_starts=min(5000 if images else 1000, total_frames // 10),
            gamma=self.gamma,
            n_step=self.n_step,
        )

    def build_networks(self) -> None:
        online = QNetwork(self.make_encoder(), self.make_dense, self.spaces.choices[0], self.dueling)
        target = target_copy(online, shared=self.preprocessor) if self.target_network else online
        self.actor = EpsilonGreedy(online, self.epsilon, self.evaluation_epsilon)
        self.loss = QLearningLoss(online, target, bool(self.double_q), self.td_loss == "huber", self.loss_scale)

    def objectives(self) -> list[Objective]:
        return [Objective("train", self.loss, self.loss.online.parameters())]

    def target_updates(self) -> list[TargetUpdate]:
        return [PeriodicCopy(self.loss.online, self.loss.target, self.target_period)]
