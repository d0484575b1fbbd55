"""Action distributions. Log-probabilities, entropies and divergences are summed over an action's parts."""

# torch.distributions checks its arguments by value, which stops a capture, and has no masks.
import math
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

ILLEGAL = -1e30  # finite, so that a probability of 0 times its logarithm is 0
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    """Logits are [..., options], or with `parts` [..., parts, options] for one choice in each part."""

    def __init__(self, logits: Tensor, legal: Tensor | None = None, parts: bool = False) -> None:
        self.log_probs = (logits if legal is None else logits.masked_fill(~legal, ILLEGAL)).log_softmax(-1)
        self.parts = parts

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def sample(self) -> Tensor:
        """The option whose exponential clock rings first."""
        waits = torch.rand_like(self.log_probs).clamp_(min=1e-30).log_()  # negated, and never 0
        return (self.log_probs.exp() / waits).argmin(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self._total(self.log_probs.gather(-1, action.unsqueeze(-1)).squeeze(-1))

    def entropy(self) -> Tensor:
        return -self._total((self.log_probs.exp() * self.log_probs).sum(-1))

    def divergence(self, other: Self) -> Tensor:
        """KL(self ‖ other)."""
        return self._total((self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1))

    def _total(self, per_part: Tensor) -> Tensor:
        return per_part.sum(-1) if self.parts else per_part


class Gaussian:
    """Independent normals. `mean` is [..., parts]; `log_std` broadcasts to it."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def mode(self) -> Tensor:
        return self.mean

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def log_prob(self, action: Tensor) -> Tensor:
        return self._log_density((action - self.mean) / self.log_std.exp()).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + HALF_LOG_2PI)).expand_as(self.mean).sum(-1)

    def divergence(self, other: Self) -> Tensor:
        """KL(self ‖ other)."""
        spread = (2 * self.log_std).exp() + (self.mean - other.mean).square()
        return (other.log_std - self.log_std + spread / (2 * (2 * other.log_std).exp()) - 0.5).sum(-1)

    def squashed_sample(self) -> tuple[Tensor, Tensor]:
        """tanh of a reparameterised sample, and its log-probability."""
        noise = torch.randn_like(self.mean)
        raw = self.mean + self.log_std.exp() * noise
        log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))  # log(1 - tanh²), exact where tanh saturates
        return raw.tanh(), (self._log_density(noise) - log_slope).sum(-1)

    def _log_density(self, standardized: Tensor) -> Tensor:
        return -0.5 * standardized.square() - (self.log_std + HALF_LOG_2PI)


Distribution = Categorical | Gaussian
