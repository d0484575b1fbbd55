import math
from functools import partial

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torch import nn

from lit_drl import DDPG, SAC, TD3, Linear, load_policy
from lit_drl.algorithms.off_policy import DeterministicLoss
from lit_drl.algorithms.sac import SoftLoss
from lit_drl.algorithms.td3 import ClippedDoubleLoss
from lit_drl.networks.continuous import Critics
from lit_drl.objectives.distributions import Gaussian
from tests.toys import LOPSIDED_ACTIONS, Counter, Cue
from tests.training import Metrics, Watch, fit, small


class Formula(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs, *action):
        return self.function(inputs["observation"], *action)


def critics():
    return Critics([Formula(lambda s, a: s + 2 * a[:, 0]), Formula(lambda s, a: 3 * a[:, 0])])


def steps(count=1):
    following = {"observation": [4.0], "reward": [1.0], "discount": [0.5]}
    return TensorDict({"observation": [1.0], "action": [[0.5]], "next": following}, [1]).repeat(count)


POLICY = Formula(lambda s: s[:, None] / 10)


def test_ddpg_by_hand():
    loss = DeterministicLoss(POLICY, Critics([critics()[0]]), nn.Identity())
    assert loss(steps())["loss"].item() == pytest.approx((2 - (1 + 0.5 * 4.8)) ** 2)
    assert loss.actor_loss(steps())["loss"].item() == pytest.approx(-1.2)


def test_td3_takes_the_lower_critic_at_a_clipped_noisy_action():
    exact = ClippedDoubleLoss(POLICY, critics(), nn.Identity(), noise=0, limit=0.5)
    target = 1 + 0.5 * 1.2
    assert exact(steps())["loss"].item() == pytest.approx((2 - target) ** 2 + (1.5 - target) ** 2)
    noisy = ClippedDoubleLoss(POLICY, critics(), nn.Identity(), noise=1, limit=0.7)
    actions = noisy.next_value(steps(500)["next"]) / 3
    assert (actions.min().item(), actions.max().item()) == pytest.approx((0.4 - 0.7, 1))


def test_sac_by_hand(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    policy = Formula(lambda s: Gaussian(s[:, None] / 10, torch.zeros(1)))
    loss = SoftLoss(policy, critics(), nn.Identity(), temperature=0.2, target_entropy=-1)

    def log_prob(mean):
        return -0.5 * math.log(2 * math.pi) - math.log(1 - math.tanh(mean) ** 2)

    assert loss.next_value(steps()["next"]).item() == pytest.approx(3 * math.tanh(0.4) - 0.2 * log_prob(0.4))
    actor_loss = loss.actor_loss(steps())["loss"]
    temperature_loss = math.log(0.2) * (1 - log_prob(0.1))
    assert actor_loss.item() == pytest.approx(0.2 * log_prob(0.1) - 3 * math.tanh(0.1) + temperature_loss)
    assert torch.autograd.grad(actor_loss, loss.log_temperature)[0].item() == pytest.approx(1 - log_prob(0.1))


def test_sac_steers_the_entropy_to_its_target():
    metrics = Metrics()
    model = small(SAC, target_entropy=-1.0, temperature=0.2)
    fit(model, partial(Cue, actions=LOPSIDED_ACTIONS), 2400, {"logger": metrics})
    assert np.mean([value for _, value in metrics.history["actor/entropy"][-10:]]) == pytest.approx(-1, abs=0.3)


def test_td3_delays_the_policy():
    model = small(TD3, policy_delay=3)
    critic, actor = fit(model, partial(Counter, LOPSIDED_ACTIONS), 160).optimizers
    assert [int(next(iter(each.state.values()))["step"]) for each in (critic, actor)] == [32, 32 // 3]


def test_exploration_noise_is_centred_and_scaled_in_a_lopsided_box():
    model, watch = small(DDPG, learning_rate=0, exploration_noise=0.2), Watch()
    fit(model, partial(Cue, actions=LOPSIDED_ACTIONS), 3200, {"callbacks": watch}, frames_per_update=500)
    steps = torch.cat([batch.rollout for batch in watch.batches[1:]]).reshape(-1)
    noise = model.spaces.to_env(steps["action"].numpy()) - model.policy().act_batch(steps["observation"])
    np.testing.assert_allclose(noise.mean(0) / [0.5, 20], 0, atol=0.015)
    np.testing.assert_allclose(noise.std(0) / [0.5, 20], 0.2, atol=0.015)


def test_a_loaded_policy_samples_with_the_noise_that_training_ended_on():
    model = small(DDPG, exploration_noise=Linear(1, 0))
    fit(model, partial(Counter, LOPSIDED_ACTIONS), 64).save_checkpoint("a.ckpt")
    policy = load_policy("a.ckpt")
    assert (policy.act([1, 1], stochastic=True) == policy.act([1, 1])).all()
