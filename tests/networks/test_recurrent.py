import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_drl.networks.recurrent import Core


@given(st.integers(0, 999), st.integers(1, 6))
def test_an_lstm_along_a_sequence_has_the_values_and_gradients_of_torchs_cell(seed, steps):
    torch.manual_seed(seed)
    core, starts = Core("lstm", 3, 4), torch.rand(2, steps) < 0.3
    inputs, first = torch.randn(2, steps, 3, requires_grad=True), torch.randn(2, 8, requires_grad=True)
    outputs, memory = [], first
    for step in range(steps):
        output, memory = core(inputs[:, step], memory * ~starts[:, step, None])
        outputs.append(output)
    expected, ours = (torch.stack(outputs, 1), memory), core(inputs, first, starts)
    torch.testing.assert_close(ours, expected)
    upstream, leaves = list(map(torch.randn_like, ours)), [inputs, first, *core.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(each, leaves, upstream) for each in (ours, expected)))
