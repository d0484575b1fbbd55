"""The processes that train one model together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lit_drl.errors import TrainingError

Item = TypeVar("Item")


@dataclass(frozen=True)
class Ranks:
    """This process's place among them. Every rank must make the same calls in the same order.

    Without DDP, each call returns at once.
    """

    rank: int = 0
    count: int = 1
    connected: bool = False
    host_group: Any = None  # for tensors on the CPU, which NCCL does not take

    @classmethod
    def of(cls, trainer: Any) -> Self:
        if not trainer.strategy.launcher:
            return cls()
        group = None if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")
        return cls(trainer.global_rank, trainer.world_size, True, group)

    def sum(self, values: Tensor) -> Tensor:
        """Replaces contiguous `values` by their sum over ranks."""
        if self.connected:
            with _in_touch():
                dist.all_reduce(values, group=self._group(values))
        return values

    def mean(self, values: Tensor) -> Tensor:
        """Replaces contiguous `values` by their mean over ranks."""
        return self.sum(values).div_(self.count) if self.connected else values

    def totals(self, *numbers: int) -> Sequence[int]:
        """The sum of each number over ranks."""
        return self.sum(torch.tensor(numbers, dtype=torch.long)).tolist() if self.connected else numbers

    def stack(self, values: Tensor) -> Tensor:
        """Every rank's `values`, along a new first axis."""
        rows = values.new_zeros(self.count, *values.shape)
        rows[self.rank] = values
        return self.sum(rows)

    def follow_first(self, tensors: Sequence[Tensor]) -> None:
        """Gives each tensor the values that it has on rank 0."""
        for tensor in tensors if self.connected else ():
            with _in_touch():
                dist.broadcast(tensor, 0, self._group(tensor))

    def gather(self, item: Item) -> list[Item]:
        """Every rank's item, in order."""
        items = [item] * self.count
        if self.connected:
            with _in_touch():
                dist.all_gather_object(items, item, self.host_group)
        return items

    def __reduce__(self) -> tuple[type, tuple]:
        return Ranks, ()  # a copy is no member of the group

    def _group(self, tensor: Tensor) -> Any:
        return self.host_group if tensor.is_cpu else None


ALONE = Ranks()


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0][-160:]
        raise TrainingError(f"Another rank has stopped answering, and its own output says why ({cause})") from error
