"""An LSTM along sequences in which episodes start."""

from typing import Any

import torch
from torch import Tensor


class Unrolled(torch.autograd.Function):
    """From the inputs' share of the gates, [batch, steps, 4 · features], to the outputs and the last cell state.

    `keeps` is 0 where the memory is cleared before a step.
    """

    # torch's fused LSTM cannot clear its memory midway, and autograd takes many small operations for each step.
    @staticmethod
    def forward(
        ctx: Any, given: Tensor, weight: Tensor, output: Tensor, state: Tensor, keeps: Tensor
    ) -> tuple[Tensor, Tensor]:
        transposed, steps = weight.t(), []
        for step, keep in zip(given.unbind(1), keeps.unbind(1), strict=True):
            before, kept = output * keep, state * keep
            gates = step.addmm(before, transposed)
            admit, forget, _, emit = gates.sigmoid().chunk(4, -1)
            state = (forget * kept).addcmul(admit, gates.narrow(-1, 2 * state.shape[-1], state.shape[-1]).tanh())
            output = emit * state.tanh()
            steps.append((output, before, kept, gates, state))
        outputs, *seen = (torch.stack(column, 1) for column in zip(*steps, strict=True))
        ctx.save_for_backward(weight, keeps, *seen)
        return outputs, state

    @staticmethod
    def backward(ctx: Any, by_outputs: Tensor, by_state: Tensor) -> tuple[Tensor | None, ...]:
        weight, keeps, before, kept, gates, states = ctx.saved_tensors
        admit, forget, _, emit = gates.sigmoid().chunk(4, -1)
        candidate, squashed = gates.chunk(4, -1)[2].tanh(), states.tanh()
        slopes = [candidate * admit * (1 - admit), kept * forget * (1 - forget), admit * (1 - candidate**2)]
        slopes.append(squashed * emit * (1 - emit))  # of the output; the other three are of the state
        columns = by_outputs, emit * (1 - squashed**2), torch.cat(slopes, -1), forget * keeps, keeps
        by_before, by_gates = torch.zeros_like(by_state), []
        for by_step, through, slope, carry, keep in reversed(
            [*zip(*(each.unbind(1) for each in columns), strict=True)]
        ):
            by_output = by_step + by_before
            by_state = by_state.addcmul(by_output, through)
            by_gates.append(torch.cat([by_state, by_state, by_state, by_output], -1) * slope)
            by_before, by_state = by_gates[-1].mm(weight) * keep, by_state * carry
        by_given = torch.stack(by_gates[::-1], 1)
        return by_given, by_given.flatten(0, 1).t() @ before.flatten(0, 1), by_before, by_state, None
