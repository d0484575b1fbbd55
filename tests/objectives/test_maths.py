import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions, nn
from torchrl.objectives.value.functional import generalized_advantage_estimate

from lit_drl.objectives.distributions import Categorical, Gaussian
from lit_drl.objectives.returns import discounted_sums, generalized_advantages
from lit_drl.objectives.targets import MovingAverage, target_copy
from lit_drl.objectives.trust_region import conjugate_gradient, trust_region_step

seeds = st.integers(0, 2**31)


def test_discounted_sums_by_hand():
    assert discounted_sums(np.array([1.0, 2, 4, 8]), np.array([0.5, 0, 0.5, 9])).tolist() == [2, 2, 8, 8]


@given(seeds, st.integers(1, 12), st.floats(0.1, 1), st.floats(0, 1))
def test_advantages_equal_torchrls(seed, steps, gamma, trace):
    torch.manual_seed(seed)
    rewards, values, next_values = torch.randn(3, steps, 4)
    terminated = torch.rand(steps, 4) < 0.2
    done = terminated | (torch.rand(steps, 4) < 0.2)
    theirs = [each.T[..., None] for each in (values, next_values, rewards, done, terminated)]
    expected, _ = generalized_advantage_estimate(gamma, trace, *theirs)
    ours = generalized_advantages(rewards, values, next_values, terminated, done, gamma, trace)
    torch.testing.assert_close(ours, expected[..., 0].T, atol=1e-5, rtol=1e-5)


def test_at_full_trace_the_advantage_is_the_return_less_the_value():
    values, ends = np.array([5.0, 7, 9]), np.array([False, False, True])
    advantages = generalized_advantages(np.ones(3), values, np.array([7.0, 9, 100]), ends, ends, 0.5, 1)
    assert (advantages + values).tolist() == [1.75, 1.5, 1]


@given(seeds)
def test_distributions_equal_torchs(seed):
    torch.manual_seed(seed)
    a, b, c, d = torch.randn(4, 5, 2, 3)
    pairs = [
        (
            (Categorical(a[:, 0]), Categorical(b[:, 0])),
            [distributions.Categorical(logits=x[:, 0]) for x in (a, b)],
        ),
        (
            (Categorical(a, parts=True), Categorical(b, parts=True)),
            [distributions.Independent(distributions.Categorical(logits=x), 1) for x in (a, b)],
        ),
        (
            (Gaussian(a, c), Gaussian(b, d)),
            [distributions.Independent(distributions.Normal(x, y.exp()), 1) for x, y in ((a, c), (b, d))],
        ),
    ]
    for (ours, our_other), (theirs, their_other) in pairs:
        action = ours.sample()
        torch.testing.assert_close(ours.log_prob(action), theirs.log_prob(action))
        torch.testing.assert_close(ours.entropy(), theirs.entropy())
        torch.testing.assert_close(ours.mode(), theirs.mode)
        expected = distributions.kl_divergence(theirs, their_other)
        torch.testing.assert_close(ours.divergence(our_other), expected, atol=1e-4, rtol=1e-4)


def test_masked_samples_have_the_legal_actions_frequencies():
    logits = torch.tensor([0.1, 1e9, 0.3, 0.6]).log().expand(40_000, 4)
    policy = Categorical(logits, torch.tensor([True, False, True, True]))
    frequencies = policy.sample().bincount() / 40_000
    assert frequencies[1] == 0
    torch.testing.assert_close(frequencies, torch.tensor([0.1, 0, 0.3, 0.6]), atol=0.01, rtol=0)
    assert policy.entropy()[0].item() == pytest.approx(-sum(p * np.log(p) for p in (0.1, 0.3, 0.6)))


def test_squashed_log_probabilities_equal_torchs_and_survive_saturation():
    mean, log_std = torch.randn(50, 2).double(), torch.randn(50, 2).double() / 3
    action, log_prob = Gaussian(mean, log_std).squashed_sample()
    theirs = distributions.TransformedDistribution(
        distributions.Normal(mean, log_std.exp()), distributions.TanhTransform()
    )
    torch.testing.assert_close(log_prob, theirs.log_prob(action).sum(-1))
    assert Gaussian(torch.full((1, 1), 50.0), torch.zeros(1)).squashed_sample()[1].isfinite()


@given(seeds, st.integers(1, 6))
def test_conjugate_gradient_solves_a_linear_system(seed, size):
    torch.manual_seed(seed)
    root, target = torch.randn(size, size).double(), torch.randn(size).double()
    matrix = root @ root.T + torch.eye(size)
    solution = conjugate_gradient(matrix.__matmul__, target, size)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target), atol=1e-4, rtol=0)


def test_the_trust_region_step_is_the_natural_gradient_at_the_bound():
    fisher, gradient = torch.tensor([1.0, 100.0]), torch.tensor([1.0, 10.0])
    x = torch.zeros(2, requires_grad=True)
    trust_region_step([x], lambda: (gradient @ x, 0.5 * fisher @ x**2), 1.0, 10, damping=1e-3)
    torch.testing.assert_close(x.detach(), torch.tensor([1, 0.1]), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("bend", "share"), [(1.3, 0.8**2), (1000, 0)])
def test_the_line_search_backs_off_until_the_objective_rises(bend, share):
    x = torch.zeros(1, requires_grad=True)
    results = trust_region_step([x], lambda: ((x - bend * x**2).sum(), (x**2).sum()), 1.0, 10, damping=1e-3)
    assert (results["step_share"], x.item()) == pytest.approx((share, share), abs=1e-3)


def test_a_moving_average_blends_parameters_and_copies_buffers():
    source = nn.BatchNorm1d(1)
    target = target_copy(source, shared=nn.Identity())
    update = MovingAverage(source, target, tau=0.25, every=2)
    source.weight.data.fill_(5)
    source(torch.tensor([[10.0], [30.0]]))
    update.after_update(1, 0, 0)
    assert target.weight.item() == 1
    update.after_update(2, 0, 0)
    assert (target.weight.item(), target.running_mean.item(), target.num_batches_tracked.item()) == (2, 2, 1)
