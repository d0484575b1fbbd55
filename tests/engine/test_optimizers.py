import copy

import pytest
import torch
from torch import nn

from lit_drl import RMSProp
from lit_drl.engine.capture import CaptureMode
from lit_drl.engine.gradients import GradientStep
from lit_drl.engine.runner import Engine


@pytest.mark.parametrize(("centered", "variance"), [(False, 0.5 * 4), (True, 0.5 * 4 - 1)])
def test_rmsprop_by_hand_with_eps_inside_the_root(centered, variance):
    weight = nn.Parameter(torch.ones(1))
    weight.grad = torch.full((1,), 2.0)
    RMSProp([weight], lr=0.1, decay=0.5, eps=7, centered=centered).step()
    assert weight.item() == pytest.approx(1 - 0.1 * 2 / (variance + 7) ** 0.5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda p: torch.optim.Adam(p, fused=True), torch.optim.Adam),
        (
            lambda p: torch.optim.AdamW(p, weight_decay=0.3, fused=True),
            lambda p: torch.optim.AdamW(p, weight_decay=0.3),
        ),
        (lambda p: torch.optim.SGD(p, momentum=0.9), lambda p: torch.optim.SGD(p, momentum=0.9)),
        (
            lambda p: RMSProp(p, 1, 0.9, 1e-20, centered=True),
            lambda p: torch.optim.RMSprop(p, 1, 0.9, 1e-10, centered=True),
        ),
    ],
)
def test_a_gradient_step_equals_the_plain_torch_loop(ours, theirs):
    network = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(12, 1))
    reference = copy.deepcopy(network)
    network.to(memory_format=torch.channels_last)
    optimizer = theirs(reference.parameters())

    def loss(batch):
        return {"loss": network(batch["x"])[:, 0].square()}

    step = GradientStep(
        Engine(network, torch.device("cpu"), CaptureMode()), loss, ours(network.parameters()), max_grad_norm=0.1
    )
    for index in range(60):
        for each in optimizer, step.optimizer:
            each.param_groups[0]["lr"] = 0.003 * (1 - index / 60)
        batch = {"x": torch.randn(8, 2, 3, 3), "weight": torch.rand(8)}
        optimizer.zero_grad()
        expected = (reference(batch["x"])[:, 0].square() * batch["weight"]).mean()
        expected.backward()
        norm = nn.utils.clip_grad_norm_(reference.parameters(), 0.1)
        optimizer.step()
        assert step(batch).tolist() == pytest.approx([expected.item(), norm.item()], rel=1e-3)
    torch.testing.assert_close(network.state_dict(), reference.state_dict(), atol=1e-5, rtol=0)
