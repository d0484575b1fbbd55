"""The base of the library's loss modules, and the modes that they run networks in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torchrl.objectives import LossModule


class Loss(LossModule):
    """Holds the networks themselves, and gives per-sample values: the loss under `LOSS`, and things to log."""

    __repr__ = nn.Module.__repr__  # TorchRL's lists input keys, which here depend on the env


@contextmanager
def training(network: nn.Module) -> Iterator[None]:
    """Turns dropout and batch statistics on. Networks rest in evaluation mode."""
    network.train()
    try:
        yield
    finally:
        network.eval()


def noisy_layers(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if getattr(module, "noise_size", 0)]


@contextmanager
def noise(network: nn.Module, draws: Tensor | None = None) -> Iterator[None]:
    """Turns the noise of noisy layers on; they rest without it. `draws` fix it, with a row for each input."""
    layers = noisy_layers(network)
    shares = [None] * len(layers) if draws is None else draws.split([layer.noise_size for layer in layers], -1)
    try:
        for layer, share in zip(layers, shares, strict=True):
            vars(layer).update(noisy=True, draws=share)
        yield
    finally:
        for layer in layers:
            vars(layer).update(noisy=False, draws=None)
