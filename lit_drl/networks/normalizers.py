"""Running statistics that are saved with the weights."""

import torch
from torch import Tensor, nn


class RunningMoments(nn.Module):
    """The mean and variance of all samples seen so far, merged batch by batch (Chan et al.)."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.long))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def update(self, samples: Tensor) -> None:
        """Takes in `samples`, of shape [n, *shape]."""
        mean = samples.mean(0)
        variance = (samples - mean).square_().mean(0)
        self.count += len(samples)
        share = len(samples) / self.count
        shift = mean - self.mean
        self.variance.copy_((1 - share) * (self.variance + share * shift.square()) + share * variance)
        self.mean.add_(share * shift)


class Normalizer(RunningMoments):
    """Brings its input to zero mean and unit variance.

    An image is centred pixel by pixel but scaled as a whole, or a pixel that has never changed would blow up.
    """

    LIMIT = 10.0
    scale: Tensor

    def __init__(self, shape: tuple[int, ...], image: bool) -> None:
        super().__init__(shape)
        self.image = image
        self.register_buffer("scale", torch.full((), 1 / 255) if image else torch.ones(shape))

    def update(self, samples: Tensor) -> None:
        super().update(samples)
        self.scale.copy_(((self.variance.mean() if self.image else self.variance) + 1e-8).rsqrt())

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean).mul_(self.scale).clamp_(-self.LIMIT, self.LIMIT)
