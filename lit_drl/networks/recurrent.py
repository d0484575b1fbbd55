"""Recurrent cores."""

from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

from lit_drl.networks.unrolled import Unrolled

CoreKind: TypeAlias = Literal["lstm", "gru"]


class Core(nn.Module):
    """An LSTM or a GRU whose whole state is one vector of `memory_size`. It computes in fp32."""

    def __init__(self, kind: CoreKind, inputs: int, features: int) -> None:
        super().__init__()
        self.cell = (nn.LSTMCell if kind == "lstm" else nn.GRUCell)(inputs, features)
        self.features = features
        self.memory_size = 2 * features if kind == "lstm" else features

    def forward(self, inputs: Tensor, memory: Tensor, starts: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs and the final memory.

        `inputs` is one step, [batch, inputs], or with `starts` a sequence, [batch, steps, inputs].
        The memory is cleared before each step that `starts` marks.
        """
        with torch.autocast(inputs.device.type, enabled=False):
            if starts is None:
                return self._step(inputs.float(), memory)
            outputs, keeps = [], (~starts).float().unsqueeze(-1)
            if isinstance(cell := self.cell, nn.LSTMCell):
                given = nn.functional.linear(inputs.float(), cell.weight_ih, cell.bias_ih + cell.bias_hh)
                along, state = Unrolled.apply(given, cell.weight_hh, *memory.chunk(2, -1), keeps)
                return along, torch.cat([along[:, -1], state], -1)
            for step, keep in zip(inputs.float().unbind(1), keeps.unbind(1), strict=True):
                output, memory = self._step(step, memory * keep)
                outputs.append(output)
            return torch.stack(outputs, 1), memory

    def _step(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.cell, nn.GRUCell):
            output = self.cell(inputs, memory)
            return output, output
        output, cell = self.cell(inputs, memory.chunk(2, -1))
        return output, torch.cat([output, cell], -1)
