"""Twin delayed DDPG (Fujimoto et al., 2018)."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.algorithms.off_policy import Deterministic, DeterministicLoss
from lit_drl.errors import in_range, whole
from lit_drl.networks.continuous import Critics, DeterministicPolicy


class ClippedDoubleLoss(DeterministicLoss):
    """The next value is the lower of two target critics, at a noisy copy of the target policy's action."""

    def __init__(self, policy: nn.Module, critics: Critics, shared: nn.Module, noise: float, limit: float) -> None:
        super().__init__(policy, critics, shared)
        self.noise, self.limit = noise, limit

    def next_value(self, following: TensorDict) -> Tensor:
        action = self.target_policy(following)
        noise = (self.noise * torch.randn_like(action)).clamp(-self.limit, self.limit)
        return self.target_critics(following, (action + noise).clamp(-1, 1)).amin(0)


class TD3(Deterministic):
    """DDPG with two critics, smoothed targets, and a policy that is updated less often than they are.

    Args:
        policy_delay: Critic updates per update of the policy and the target networks.
        target_noise: The spread of the noise on target actions, as a share of their half-range.
        target_noise_limit: That noise is clipped to this.
    """

    def __init__(
        self,
        *,
        policy_delay: int = 2,
        target_noise: float = 0.2,
        target_noise_limit: float = 0.5,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.policy_delay = whole("policy_delay", policy_delay)
        self.target_noise = in_range("target_noise", target_noise)
        self.target_noise_limit = in_range("target_noise_limit", target_noise_limit)

    def make_loss(self, policy: DeterministicPolicy) -> ClippedDoubleLoss:
        critics = self.make_critics(2)
        return ClippedDoubleLoss(policy, critics, self.preprocessor, self.target_noise, self.target_noise_limit)
