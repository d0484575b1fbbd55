"""Action values for discrete actions."""

from collections.abc import Callable

from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.contracts import ACTION_MASK
from lit_drl.networks.encoder import Encoder
from lit_drl.networks.layers import Dense, Head


class QNetwork(nn.Module):
    """Q(s, ·). If `dueling`, two streams give Q = V + A - mean(A), over the legal actions (Wang et al., 2016)."""

    def __init__(self, encoder: Encoder, dense: Callable[[int], Dense], actions: int, dueling: bool) -> None:
        super().__init__()

        def stream(outputs: int) -> nn.Module:
            hidden = dense(encoder.features)
            return nn.Sequential(hidden, Head(hidden.features, outputs, gain=0.1))

        self.encoder = encoder
        self.action_stream = stream(actions)
        self.value_stream = stream(1) if dueling else None

    def forward(self, inputs: TensorDict) -> Tensor:
        features = self.encoder(inputs)
        values = self.action_stream(features)
        if self.value_stream is None:
            return values
        if (legal := inputs.get(ACTION_MASK, None)) is None:
            mean = values.mean(-1, keepdim=True)
        else:
            mean = (values * legal).sum(-1, keepdim=True) / legal.sum(-1, keepdim=True).clamp(min=1)
        return self.value_stream(features) + (values - mean)
