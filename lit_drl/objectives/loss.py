"""The base of the library's loss modules, and the modes that they run networks in."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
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


@contextmanager
def noise(network: nn.Module) -> Iterator[None]:
    """Turns the noise of noisy layers on. They rest without it."""
    layers = [module for module in network.modules() if hasattr(module, "has_noise")]
    try:
        for layer in layers:
            vars(layer)["noisy"] = True
        yield
    finally:
        for layer in layers:
            vars(layer)["noisy"] = False
