import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_drl.objectives.value_forms import Categorical, Mean, Quantiles


def projected_as_in_the_paper(probabilities, reward, discount, low, high):
    """Equation 7 of Bellemare et al. (2017)."""
    atoms = np.linspace(low, high, len(probabilities))
    moved = np.clip(reward + discount * atoms, low, high)
    return [sum(np.clip(1 - abs(moved - atom) / (atoms[1] - atoms[0]), 0, 1) * probabilities) for atom in atoms]


@given(
    st.integers(2, 9), st.sampled_from([-9, -1, 0, 0.3, 1, 9]), st.sampled_from([0, 0.5, 0.99, 1]), st.integers(0, 99)
)
def test_the_categorical_loss_is_the_papers(atoms, reward, discount, seed):
    predicted, following = torch.randn(2, 1, atoms, generator=torch.Generator().manual_seed(seed))
    target = np.array(projected_as_in_the_paper(following.softmax(-1)[0].numpy(), reward, discount, -2, 2))
    loss, priority = Categorical(atoms, -2, 2).loss(
        predicted, following, torch.tensor([reward]), torch.tensor([discount])
    )
    cross_entropy = -(target * predicted.log_softmax(-1)[0].numpy()).sum()
    assert loss.item() == pytest.approx(cross_entropy, abs=1e-4)
    assert priority.item() == pytest.approx(cross_entropy + sum(p * math.log(p) for p in target if p), abs=1e-4)


@pytest.mark.parametrize(
    ("huber", "expected"),
    [
        # Quantiles 0 and 3, at levels ¼ and ¾, against targets 0.5 and 5.
        (True, (0.25 * 0.125 + 0.25 * 4.5) / 2 + (0.25 * 2 + 0.75 * 1.5) / 2),
        (False, (0.25 * 0.5 + 0.25 * 5) / 2 + (0.25 * 2.5 + 0.75 * 2) / 2),
    ],
)
def test_the_quantile_loss_by_hand(huber, expected):
    tensors = map(torch.tensor, ([[0.0, 3]], [[-1.0, 8]], [1.0], [0.5]))
    assert Quantiles(2, huber).loss(*tensors)[0].item() == pytest.approx(expected)


def test_one_quantile_is_half_the_huber_loss():
    predicted, following, reward, discount = torch.randn(4, 20) * 3
    quantile, _ = Quantiles(1).loss(predicted[:, None], following[:, None], reward, discount)
    torch.testing.assert_close(2 * quantile, Mean().loss(predicted, following, reward, discount)[0])


@pytest.mark.parametrize(
    ("form", "read", "expected"),
    [
        (Quantiles(4, huber=False), lambda outputs: outputs, [0, 0, 0, 2]),
        (Categorical(3, 0, 2), lambda outputs: outputs.softmax(-1), [0.75, 0, 0.25]),
    ],
)
def test_descent_finds_the_distribution_of_a_gamble(form, read, expected):
    outputs, rewards = torch.ones(form.shape, requires_grad=True), torch.tensor([0.0, 0, 0, 2])
    optimizer = torch.optim.Adam([outputs], 0.03)
    for _ in range(300):
        optimizer.zero_grad()
        form.loss(outputs.expand(4, -1), torch.zeros(4, *form.shape), rewards, torch.zeros(4))[0].mean().backward()
        optimizer.step()
    assert read(outputs).tolist() == pytest.approx(expected, abs=0.05)
    assert form.mean(outputs).item() == pytest.approx(0.5, abs=0.05)
