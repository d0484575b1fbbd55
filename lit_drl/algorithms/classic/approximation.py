"""The settings that say how values are represented, and the value function that they describe."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np
import torch

from lit_drl.acting.stated import as_lists, finite_array
from lit_drl.algorithms.base import Algorithm
from lit_drl.errors import UsageError, one_of, whole
from lit_drl.networks.features import Basis, Fourier, Raw, Rows, States, Tiles, count_states, number_ranges
from lit_drl.networks.layers import Head
from lit_drl.networks.torsos import Flatten
from lit_drl.networks.value_functions import LinearValues, NetworkValues

Kind: TypeAlias = Literal["one-hot", "tiles", "fourier", "raw", "network"]
ROWS = "rows"  # the kind of features that are given as a list
# The settings that only some kinds of features read.
READ_BY = {
    **dict.fromkeys(("tilings", "tiles"), ("tiles",)),
    **dict.fromkeys(("order", "coupling"), ("fourier",)),
    "bounds": ("tiles", "fourier"),
    **dict.fromkeys(("hidden", "layer_norm", "normalize_observations", "fit_steps"), ("network",)),
    "initial_weights": ("one-hot", "tiles", "fourier", "raw", ROWS),
}


class Approximation(Algorithm):
    """Refuses each setting that the method or its features would ignore.

    Args:
        features: What values are linear in: `one-hot` for a table, `tiles`, `fourier`, `raw` for the observation
            itself, or a list with a row of features per state. `network` uses torso and hidden.
            Default: one-hot for discrete observations, otherwise what suits the method and their size.
        tilings: The number of shifted grids.
        tiles: Tiles across each number's range.
        order: The highest frequency of the Fourier features.
        coupling: The most numbers of the observation that one Fourier feature depends on.
        bounds: The [low, high] of each number, for tiles and fourier. Default: the observation space's.
        initial_weights: The first value of every weight, or a list with one per feature.
    """

    kinds: ClassVar[tuple[str, ...]] = ("tiles", "fourier", "network", "one-hot", "raw", ROWS)  # best first
    most_features: ClassVar[int] = 2**22
    unused: ClassVar[dict[str, Any]] = {}  # with the value that each must be left at

    def __init__(
        self,
        *,
        features: Kind | list[list[float]] | None = None,
        tilings: int | None = None,
        tiles: int | None = None,
        order: int | None = None,
        coupling: int | None = None,
        bounds: list[list[float]] | None = None,
        initial_weights: float | list[float] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.features: Any = one_of("features", features, get_args(Kind)) if isinstance(features, str) else features
        sizes = {"tilings": tilings, "tiles": tiles, "order": order, "coupling": coupling}
        checked: list[Any] = [None if size is None else whole(name, size) for name, size in sizes.items()]
        self.tilings, self.tiles, self.order, self.coupling = checked
        self.features, self.bounds, self.initial_weights = map(as_lists, (self.features, bounds, initial_weights))

    @property
    def kind(self) -> str:
        return self.features if isinstance(self.features, str) else ROWS

    @property
    def _has_own_torso(self) -> bool:
        return not isinstance(self.torso, Flatten | None)

    def defaults(self) -> dict[str, Any]:
        self.features = self._suitable_kind() if self.features is None else self.features
        neutral = {"optimizer": torch.optim.SGD, "optimizer_kwargs": {}, "max_grad_norm": 0.0} | self.unused
        self._refuse_unused(neutral)
        numbers = number_ranges(self.spaces).shape[1]
        couplings = (n for n in range(min(numbers, 6), 1, -1) if Fourier.count(numbers, self.order or 3, n) <= 512)
        by_kind: dict[str, dict[str, Any]] = {
            "tiles": {"tilings": 8, "tiles": 8 if numbers <= 2 else 4 if numbers <= 4 else 2},
            "fourier": {"order": 3, "coupling": next(couplings, 1)},
            "network": {"hidden": [32], "activation": "tanh"},
        }
        return neutral | by_kind.get(self.kind, {}) | ({} if self.kind == "network" else {"torso": Flatten()})

    def make_value_function(self, outputs: int) -> LinearValues | NetworkValues:
        if self.kind == "network":
            encoder = self.make_encoder()
            dense = self.make_dense(encoder.features)
            return NetworkValues(encoder, dense, Head(dense.features, outputs, gain=0.1))
        basis = self._make_basis()
        if basis.size > self.most_features and not self.has_room_for(basis):
            raise UsageError(
                f"{type(self).__name__} solves a square system, and takes at most {self.most_features} features, "
                f"not {basis.size}. Use fewer, or an incremental method such as TDLambda or QLearning."
            )
        first = finite_array("initial_weights", self.initial_weights or 0)
        if first.shape not in ((), (basis.size,)):
            raise UsageError(f"initial_weights must be one number, or one for each of the {basis.size} features.")
        return LinearValues(basis, first.reshape(-1, 1) * np.ones((basis.size, outputs)))

    def has_room_for(self, basis: Basis) -> bool:
        """Whether it can take more than `most_features` of this kind."""
        return False

    def _make_basis(self) -> Basis:
        if self.kind == ROWS:
            rows = finite_array("features", self.features)
            return Rows(self.spaces, rows.reshape(len(np.atleast_1d(rows)), -1))
        if self.kind in ("one-hot", "raw"):
            return States(self.spaces) if self.kind == "one-hot" else Raw(self.spaces)
        ranges = number_ranges(self.spaces)
        bounds = ranges if self.bounds is None else finite_array("bounds", self.bounds).T
        if bounds.shape != ranges.shape or (bounds[0] > bounds[1]).any():
            raise UsageError(f"bounds must hold [low, high] for each of the observation's {ranges.shape[1]} numbers.")
        if self.kind == "tiles":
            return Tiles(self.spaces, bounds, self.tilings, self.tiles)
        return Fourier(self.spaces, bounds, self.order, min(self.coupling, ranges.shape[1]))

    def _suitable_kind(self) -> str:
        numbers = number_ranges(self.spaces).shape[1]
        implied = [kinds[0] for name, kinds in READ_BY.items() if len(kinds) == 1 and vars(self).get(name)]
        suitable: Sequence[str] = ("tiles", "fourier", "network")[(numbers > 4) + (numbers > 64) :]
        if self._has_own_torso or self.hidden is not None:
            return "network"
        if implied or count_states(self.spaces) <= 2**16:
            return [*implied, "one-hot"][0]
        return next((kind for kind in self.kinds if kind in suitable), self.kinds[0])

    def _refuse_unused(self, neutral: dict[str, Any]) -> None:
        method = type(self).__name__
        if self.kind not in self.kinds:
            able = ", ".join(kind for kind in self.kinds if kind != ROWS)
            raise UsageError(f"{method} cannot use {self.kind} as features. Set features to one of {able}.")
        for name, value in neutral.items():
            if getattr(self, name) not in (None, value):
                raise UsageError(f"{method} does not use {name}. Leave it unset.")
        given = [name for name, kinds in READ_BY.items() if vars(self).get(name) and self.kind not in kinds]
        if self.kind != "network":
            given += ["torso"] * self._has_own_torso
            given += ["activation"] * (self.activation not in (None, "relu"))
        if given:
            raise UsageError(f"{given[0]} has no effect on {self.kind} features. Leave it unset, or change features.")
