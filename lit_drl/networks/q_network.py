"""Action values for discrete actions."""

import math
from collections.abc import Callable
from functools import partial

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.contracts import ACTION_MASK, IS_INIT, MEMORY
from lit_drl.networks.encoder import Encoder
from lit_drl.networks.layers import RELU_GAIN, Dense, Head
from lit_drl.networks.recurrent import Core
from lit_drl.networks.varied import VariedLinear


class QNetwork(nn.Module):
    """Q(s, ·), of shape [*batch, *shape], where `shape` is the actions and then any atoms.

    Args:
        encoder: From observations to features.
        dense: Makes hidden layers, given their inputs and optionally the kind of layer.
        shape: The outputs for one state.
        dueling: Two streams give Q = V + A - mean(A), over the legal actions (Wang et al., 2016).
        core: A recurrent layer between the encoder and the streams.
        heads: If given, that many sets of streams, along a new first axis (Osband et al., 2016).
        noise_scale: If given, the streams' layers are noisy.
        gain: The scale of the first outputs.
    """

    def __init__(
        self,
        encoder: Encoder,
        dense: Callable[..., Dense],
        shape: tuple[int, ...],
        dueling: bool = False,
        core: Core | None = None,
        heads: int | None = None,
        noise_scale: float | None = None,
        gain: float = 0.1,
    ) -> None:
        super().__init__()
        features, varied = (core or encoder).features, partial(VariedLinear, heads=heads, noise_scale=noise_scale)

        def stream(outputs: int) -> nn.Module:
            if heads is None and noise_scale is None:
                hidden = dense(features)
                return nn.Sequential(hidden, Head(hidden.features, outputs, gain))
            hidden = dense(features, partial(varied, gain=RELU_GAIN))
            return nn.Sequential(hidden, varied(hidden.features, outputs, gain, output=True))

        self.encoder, self.core, self.shape, self.heads = encoder, core, shape, heads
        self.memory_size = core.memory_size if core else 0
        self.action_stream = stream(math.prod(shape))
        self.value_stream = stream(math.prod(shape[1:])) if dueling else None
        self.prior: QNetwork | None = None
        self.prior_scale = 0.0

    def add_prior(self, prior: "QNetwork", scale: float) -> None:
        """Adds a fixed random network to the outputs (Osband et al., 2018)."""
        self.prior, self.prior_scale = prior.requires_grad_(False), scale
        prior.encoder.freeze()

    def forward(self, inputs: TensorDict, burn_in: int = 0) -> Tensor:
        """For sequences, the outputs after the first `burn_in` steps, which get no gradient."""
        if self.core is None or inputs.batch_dims == 1:
            return self.step(inputs)[0]
        memory, warm_up, rest = inputs[MEMORY][:, 0, : self.memory_size], inputs[:, :burn_in], inputs[:, burn_in:]
        if burn_in:
            with torch.no_grad():
                memory = self.core(self.encoder(warm_up), memory, warm_up[IS_INIT])[1]
        return self._outputs(self.core(self.encoder(rest), memory, rest[IS_INIT])[0], rest)

    def step(self, inputs: TensorDict) -> tuple[Tensor, Tensor | None]:
        """The outputs, and the new memory if there is a core."""
        features, memory = self.encoder(inputs), None
        if self.core:
            features, memory = self.core(features, inputs[MEMORY][:, : self.memory_size])
        return self._outputs(features, inputs), memory

    def _outputs(self, features: Tensor, inputs: TensorDict) -> Tensor:
        values = self._through(self.action_stream, features, self.shape)
        if self.value_stream is not None:
            axis = -len(self.shape)
            if (legal := inputs.get(ACTION_MASK, None)) is None:
                mean = values.mean(axis, keepdim=True)
            else:
                legal = legal if axis == -1 else legal.unsqueeze(-1)
                mean = (values * legal).sum(axis, keepdim=True) / legal.sum(axis, keepdim=True).clamp(min=1)
            values = self._through(self.value_stream, features, (1, *self.shape[1:])) + (values - mean)
        return values if self.prior is None else values + self.prior_scale * self.prior(inputs)

    def _through(self, stream: nn.Module, features: Tensor, shape: tuple[int, ...]) -> Tensor:
        if self.heads is None:
            return stream(features) if len(shape) == 1 else stream(features).unflatten(-1, shape)
        outputs = stream(features.flatten(0, -2).expand(self.heads, -1, -1))
        return outputs.reshape(self.heads, *features.shape[:-1], *shape)
