"""Pseudo-counts from a density model (Bellemare et al., 2016)."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.errors import whole
from lit_drl.networks.encoder import Image
from lit_drl.ranks import Ranks
from lit_drl.rewards.bonus import Bonus
from lit_drl.spaces import Leaf, Spaces

IMAGE_SIDE, IMAGE_LEVELS = 42, 8
MOST_CELLS = 2**16  # for one number: its levels times its contexts
PARENTS = 8
Factor = tuple[int, list[int]]  # a symbol's levels, and the earlier symbols that it is predicted from


class PseudoCount(Bonus):
    """Novelty is 1 / √(N + 0.01), where N = ρ (1 - ρ') / (ρ' - ρ).

    ρ is the model's probability of the observation, and ρ' what it would be after seeing it once more.
    The model cuts each number into levels, and counts it in the context of the numbers before it; a pixel
    of the newest frame, at 42×42 in 8 greys, has the pixels above and to its left as context.
    Departures: contexts are fixed, where the paper's CTS model weighs several, and counts grow once per rollout.

    Args:
        weight: The size of the bonus, in the units of the env's rewards.
        levels: The levels of a real number: even within its bounds, or else even in x / (1 + |x|).
    """

    counts: Tensor
    totals: Tensor
    sizes: Tensor
    parents: Tensor
    strides: Tensor
    first_context: Tensor
    first_cell: Tensor

    def __init__(self, weight: float = 0.05, levels: int = 16) -> None:
        super().__init__(weight)
        self.levels = whole("levels", levels, 2, 256)

    def build(self, spaces: Spaces) -> None:
        leaves = sorted(spaces.leaves, key=lambda leaf: leaf.image_axes is not None)
        self.readers = nn.ModuleList(
            Pixels(leaf, spaces.frame_stack) if leaf.image_axes else Levels(leaf, self.levels) for leaf in leaves
        )
        factors: list[Factor] = []
        for reader in self.readers:
            reader.add_factors(factors)  # type: ignore[operator]
        width = max(max(len(parents) for _, parents in factors), 1)
        parents, strides = np.zeros((2, len(factors), width), np.int64)
        contexts = np.ones(len(factors), np.int64)
        for symbol, (_, own) in enumerate(factors):
            for place, parent in enumerate(own):
                parents[symbol, place], strides[symbol, place] = parent, contexts[symbol]
                contexts[symbol] *= factors[parent][0]
        sizes = np.array([size for size, _ in factors])
        cells = contexts * sizes
        layout = {"sizes": sizes, "parents": parents, "strides": strides}
        layout |= {"first_context": contexts.cumsum() - contexts, "first_cell": cells.cumsum() - cells}
        for name, values in layout.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)
        self.register_buffer("counts", torch.zeros(cells.sum(), dtype=torch.int32))
        self.register_buffer("totals", torch.zeros(contexts.sum(), dtype=torch.int32))

    def forward(self, reached: TensorDict) -> Tensor:
        return (self.pseudo_counts(reached) + 0.01).rsqrt()

    def observe(self, reached: TensorDict, ranks: Ranks) -> Tensor:
        symbols = self._symbols(reached)
        places = self._places(symbols)
        novelty = (self._pseudo_counts(*places) + 0.01).rsqrt()
        for rank, seen in enumerate(ranks.gather(symbols.int().cpu())):
            cells, contexts = places if rank == ranks.rank else self._places(seen.to(symbols))
            for table, index in (self.counts, cells.flatten()), (self.totals, contexts.flatten()):
                table.scatter_add_(0, index, table.new_ones(()).expand_as(index))
        return novelty.reshape(reached.shape)

    def pseudo_counts(self, reached: TensorDict) -> Tensor:
        return self._pseudo_counts(*self._places(self._symbols(reached))).reshape(reached.shape)

    def _pseudo_counts(self, cells: Tensor, contexts: Tensor) -> Tensor:
        count, total = self.counts[cells].double() + 1 / self.sizes, self.totals[contexts].double() + 1
        gain = ((1 / count).log1p() - (1 / total).log1p()).sum(-1)  # log(ρ' / ρ)
        unlikely = -((count + 1) / (total + 1)).log().sum(-1).expm1()  # 1 - ρ'
        return torch.where(gain > 0, unlikely / gain.expm1(), count.amin(-1)).float()

    def _symbols(self, reached: TensorDict) -> Tensor:
        return torch.cat([reader(reached) for reader in self.readers], -1)

    def _places(self, symbols: Tensor) -> tuple[Tensor, Tensor]:
        contexts = (symbols[:, self.parents] * self.strides).sum(-1)
        return self.first_cell + contexts * self.sizes + symbols, self.first_context + contexts


class Levels(nn.Module):
    """The numbers of one array of the observation, as symbols."""

    low: Tensor
    span: Tensor
    sizes: Tensor
    bounded: Tensor

    def __init__(self, leaf: Leaf, levels: int) -> None:
        super().__init__()
        self.key, space = leaf.key, leaf.space
        low: Any
        high: Any
        if isinstance(space, Box):
            low, high = space.low.astype(np.float64), space.high.astype(np.float64)
        elif isinstance(space, Discrete | MultiDiscrete):
            low, high = space.start, space.start + (space.n if isinstance(space, Discrete) else space.nvec) - 1
        else:
            low, high = np.zeros(leaf.shape), np.ones(leaf.shape)
        bounded = np.ravel(high - low < 1e6) | (not isinstance(space, Box))
        is_real = np.dtype(space.dtype).kind == "f"
        low, span = np.where(bounded, np.ravel(low), -1), np.where(bounded, np.ravel(high - low) + (not is_real), 2)
        counted = bounded & (not is_real) & ((span <= 256) | (not isinstance(space, Box)))
        values = {"low": low, "span": np.maximum(span, 1e-12), "sizes": np.where(counted, span, levels)}
        for name, array in values.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float64), persistent=False)
        self.register_buffer("bounded", torch.tensor(bounded), persistent=False)

    def add_factors(self, factors: list[Factor]) -> None:
        most_cells = MOST_CELLS // math.ceil(len(self.sizes) / 64)  # a long vector gets shorter contexts
        for size in self.sizes.long().tolist():
            parents, cells = [], size
            for parent in reversed(range(max(len(factors) - PARENTS, 0), len(factors))):
                if (cells := cells * factors[parent][0]) > most_cells:
                    break
                parents.append(parent)
            factors.append((size, parents))

    def forward(self, reached: TensorDict) -> Tensor:
        values = reached[self.key].reshape(reached.numel(), -1).double()
        values = torch.where(self.bounded, values, values / (1 + values.abs()))
        return ((values - self.low) * (self.sizes / self.span)).clamp(min=0).minimum(self.sizes - 1).long()


class Pixels(nn.Module):
    """The newest frame of an image, small and grey, as symbols."""

    def __init__(self, leaf: Leaf, frame_stack: int) -> None:
        super().__init__()
        self.leaf, self.image = leaf, Image(leaf, normalize=False)
        self.channels = self.image.shape[-1] // frame_stack
        self.height, self.width = (min(side, IMAGE_SIDE) for side in self.image.shape[:2])
        self.low, self.high = 0.0, 1.0
        if isinstance(space := leaf.space, Box) and leaf.dtype == np.float32 and space.is_bounded():
            self.low, self.high = float(space.low.min()), float(space.high.max())

    def add_factors(self, factors: list[Factor]) -> None:
        for row, column in np.ndindex(self.height, self.width):
            parents = [len(factors) - 1] * (column > 0) + [len(factors) - self.width] * (row > 0)
            factors.append((IMAGE_LEVELS, parents))

    def forward(self, reached: TensorDict) -> Tensor:
        frames = self.image(reached[self.leaf.key].reshape(-1, *self.leaf.shape))[:, -self.channels :]
        grey = nn.functional.adaptive_avg_pool2d(frames.mean(1), (self.height, self.width))
        shares = (grey.flatten(1) - self.low) / max(self.high - self.low, 1e-12)
        return (shares * IMAGE_LEVELS).long().clamp(0, IMAGE_LEVELS - 1)
