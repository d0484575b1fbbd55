"""Dense layers and output layers."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, TypeVar

import torch
from torch import Tensor, nn

Activation: TypeAlias = Literal["relu", "tanh"]
Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)
RELU_GAIN = 2**0.5


def orthogonal(layer: Layer, gain: float = RELU_GAIN) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


class Dense(nn.Sequential):
    """Hidden layers of the given widths. With none, it passes its input on."""

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        activation: Activation = "relu",
        layer_norm: bool = False,
        linear: Callable[[int, int], nn.Module] | None = None,
    ) -> None:
        super().__init__()
        for width in hidden:
            self.append(linear(features, width) if linear else orthogonal(nn.Linear(features, width)))
            if layer_norm:
                self.append(nn.LayerNorm(width))
            self.append(nn.ReLU(inplace=True) if activation == "relu" else nn.Tanh())
            features = width
        self.features = features


class Head(nn.Linear):
    """An output layer. It stays in fp32 under autocast, so values and probabilities keep their digits."""

    def __init__(self, features: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(features, outputs)
        orthogonal(self, gain)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())
