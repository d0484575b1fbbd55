"""Dense layers that vary, for exploration: by learned noise, and between the heads of an ensemble."""

import torch
from torch import Tensor, nn

MANY_ROWS = 100  # from here on, forming the noisy weights costs less than a second matrix product


class VariedLinear(nn.Module):
    """With `heads`, independent layers on inputs of shape [heads, batch, features].

    With `noise_scale`, the weights get the factorised Gaussian noise of Fortunato et al. (2018), while `noisy`
    is set, from `draws` or else anew in each call, and start as in that paper. An output layer stays in fp32.
    """

    def __init__(
        self, inputs: int, outputs: int, gain: float, heads: int | None, noise_scale: float | None, output: bool = False
    ) -> None:
        super().__init__()
        lead, self.is_output, bound = (heads,) if heads else (), output, inputs**-0.5
        self.weight = nn.Parameter(torch.empty(*lead, outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(*lead, *[1] * len(lead), outputs))
        self.noise_size, self.noisy = 0 if noise_scale is None else inputs + outputs, False
        self.draws: Tensor | None = None
        if noise_scale is None:
            for weights in self.weight.detach().view(-1, outputs, inputs):
                nn.init.orthogonal_(weights, gain)
            return
        for parameter in self.weight, self.bias:
            nn.init.uniform_(parameter, -bound, bound)
        self.weight_spread = nn.Parameter(torch.full_like(self.weight, noise_scale * bound))
        self.bias_spread = nn.Parameter(torch.full_like(self.bias, noise_scale * bound))

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.is_output:
            return self._compute(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            return self._compute(inputs.float())

    def _compute(self, inputs: Tensor) -> Tensor:
        if not self.noisy:
            return _affine(inputs, self.weight, self.bias)
        if (draws := self.draws) is None:
            draws = torch.randn(*self.bias.shape[:-1], self.noise_size, device=inputs.device)
        before, after = draws.abs().sqrt().copysign(draws).split([self.weight.shape[-1], self.weight.shape[-2]], -1)
        if self.draws is None and inputs.shape[-2] >= MANY_ROWS:
            noise = after.reshape(*self.weight.shape[:-1], 1) * before
            return _affine(inputs, self.weight + self.weight_spread * noise, self.bias + self.bias_spread * after)
        # The noise is an outer product, so it can scale the inputs and outputs of a second layer.
        varying = _affine(inputs * before, self.weight_spread, self.bias_spread) * after
        return _affine(inputs, self.weight, self.bias) + varying


def _affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return nn.functional.linear(inputs, weight, bias) if weight.dim() == 2 else bias.baddbmm(inputs, weight.mT)
