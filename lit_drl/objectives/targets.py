"""Target networks, and the rules by which they follow the trained ones."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn
from torchrl.objectives.utils import TargetNetUpdater

Network = TypeVar("Network", bound=nn.Module)


def target_copy(network: Network, shared: nn.Module) -> Network:
    """A frozen copy of `network` that still uses its `shared` part."""
    return copy.deepcopy(network, memo={id(shared): shared}).requires_grad_(False).eval()


class TargetUpdate(TargetNetUpdater):
    """Keeps `target` following `source`. The algorithm calls `after_update` once per update."""

    # TorchRL's updaters skip buffers, and count calls where we count frames.
    def __init__(self, source: nn.Module, target: nn.Module) -> None:
        sources, targets = ([*net.parameters(), *net.buffers()] for net in (source, target))
        self._pairs = [(t.detach(), s.detach()) for t, s in zip(targets, sources, strict=True) if t is not s]
        self.initialized = True

    def after_update(self, updates: int, previous_frame: int, frame: int) -> None:
        raise NotImplementedError

    def init_(self) -> None:
        """θ⁻ ← θ."""
        _copy(self._pairs)


class PeriodicCopy(TargetUpdate):
    """θ⁻ ← θ, every `period` frames."""

    def __init__(self, source: nn.Module, target: nn.Module, period: int) -> None:
        super().__init__(source, target)
        self.period = period

    def after_update(self, updates: int, previous_frame: int, frame: int) -> None:
        if frame // self.period > previous_frame // self.period:
            self.step()

    def step(self) -> None:
        self.init_()


class MovingAverage(TargetUpdate):
    """θ⁻ ← τθ + (1 - τ)θ⁻, after every n-th update. Buffers are copied."""

    def __init__(self, source: nn.Module, target: nn.Module, tau: float, every: int = 1) -> None:
        super().__init__(source, target)
        self.tau, self.every = tau, every
        weights = {parameter.data_ptr() for parameter in source.parameters()}
        self._buffers = [pair for pair in self._pairs if pair[1].data_ptr() not in weights]
        self._weights = list(zip(*(pair for pair in self._pairs if pair[1].data_ptr() in weights), strict=True))

    def after_update(self, updates: int, previous_frame: int, frame: int) -> None:
        if updates % self.every == 0:
            self.step()

    def step(self) -> None:
        torch._foreach_lerp_(self._weights[0], self._weights[1], self.tau)
        _copy(self._buffers)


def _copy(pairs: list[tuple[Tensor, Tensor]]) -> None:
    if pairs:
        targets, sources = zip(*pairs, strict=True)
        torch._foreach_copy_(targets, sources)
