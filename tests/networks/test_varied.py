import pytest
import torch

from lit_drl.networks.varied import MANY_ROWS, VariedLinear
from lit_drl.objectives.loss import noise


@pytest.mark.parametrize("heads", [None, 3])
def test_a_large_batch_gets_the_same_noise_as_a_small_one(heads):
    layer, inputs = VariedLinear(5, 4, 1.0, heads, 0.5), torch.randn(*[heads] * bool(heads), MANY_ROWS, 5)
    layer.weight_spread.data.uniform_()

    def noisy(rows):
        torch.manual_seed(1)
        with noise(layer):
            return layer(inputs[..., :rows, :])[..., :2, :]

    torch.testing.assert_close(noisy(MANY_ROWS), noisy(2))
    assert not torch.allclose(noisy(2), layer(inputs)[..., :2, :], atol=0.01)
