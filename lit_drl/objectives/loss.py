"""The base of the library's loss modules."""

from torch import nn
from torchrl.objectives import LossModule


class Loss(LossModule):
    """Holds the networks themselves, and gives per-sample values: the loss under `LOSS`, and things to log."""

    __repr__ = nn.Module.__repr__  # TorchRL's lists input keys, which here depend on the env
