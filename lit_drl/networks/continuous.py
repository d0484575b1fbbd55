"""Policies and critics for the off-policy algorithms with continuous actions."""

from collections.abc import Callable

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.networks.encoder import Encoder
from lit_drl.networks.layers import Dense, Head
from lit_drl.objectives.distributions import Gaussian

OUTPUT_GAIN = 0.1  # first actions are far from saturation, and first values near 0


class DeterministicPolicy(nn.Sequential):
    """μ(s), in [-1, 1]."""

    def __init__(self, encoder: Encoder, dense: Callable[[int], Dense], action_size: int) -> None:
        hidden = dense(encoder.features)
        super().__init__(encoder, hidden, Head(hidden.features, action_size, OUTPUT_GAIN), nn.Tanh())


class SquashedGaussianPolicy(nn.Sequential):
    """The Gaussian whose samples, through tanh, are the actions."""

    def __init__(self, encoder: Encoder, dense: Callable[[int], Dense], action_size: int) -> None:
        hidden = dense(encoder.features)
        super().__init__(encoder, hidden, Head(hidden.features, 2 * action_size, OUTPUT_GAIN))

    def forward(self, inputs: TensorDict) -> Gaussian:
        mean, log_std = super().forward(inputs).chunk(2, -1)
        return Gaussian(mean, log_std.clamp(-20, 2))


class Critic(nn.Module):
    """Q(s, a). The action joins after the torso."""

    def __init__(self, encoder: Encoder, dense: Callable[[int], Dense], action_size: int) -> None:
        super().__init__()
        self.encoder, self.hidden = encoder, dense(encoder.features + action_size)
        self.head = Head(self.hidden.features, 1, OUTPUT_GAIN)

    def forward(self, inputs: TensorDict, action: Tensor) -> Tensor:
        return self.head(self.hidden(torch.cat([self.encoder(inputs), action], -1))).squeeze(-1)


class Critics(nn.ModuleList):
    """Independent critics. Gives [critics, batch]."""

    def forward(self, inputs: TensorDict, action: Tensor) -> Tensor:
        return torch.stack([critic(inputs, action) for critic in self])
