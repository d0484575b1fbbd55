"""Behaviour cloning, DQfD and tabular inverse RL, and the life of every run that learns from demonstrations."""

import math
from functools import partial
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
from gymnasium.spaces import MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

from lit_drl import (
    A2C,
    BC,
    DDPG,
    DQN,
    PPO,
    SAC,
    TD3,
    TRPO,
    MaxEntIRL,
    RLDataModule,
    UsageError,
    export,
    load_policy,
    load_reward,
    make_env,
    record,
    train,
)
from lit_drl.envs.table import read_model
from lit_drl.objectives.inverse import arrival_gap, soft_optimum
from lit_drl.objectives.q_learning import DemonstrationLoss
from lit_drl.objectives.value_forms import Mean
from tests.experts import IMITATORS, dqfd, episodes, imitator, saved
from tests.lives import StopAt, live, whole_and_resumed
from tests.toys import LOPSIDED_ACTIONS, OBSERVATIONS, OFFSET_ACTIONS, Cue, Masked, Walk, extreme, table_walk
from tests.training import Watch, fit, small, small_data, weights

QUIET = {"logger": False, "enable_progress_bar": False}


@pytest.mark.parametrize("name", IMITATORS)
def test_a_resumed_run_equals_an_uninterrupted_one(name, caplog):
    np.testing.assert_array_equal(*whole_and_resumed(folder="runs", stops=(10, 120), **imitator(name)))
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_run_goes_on_only_with_its_own_demonstrations(cli):
    flags = "--data.env CartPole-v1 --data.total_frames 200 --trainer.logger false --evaluation.episodes 0"
    assert cli(f"fit --model BC {flags} --data.demonstrations {saved(episodes('CartPole-v1'))} --run_dir run")[0] == 0
    Path("expert.npz").rename("moved.npz")
    saved(episodes("CartPole-v1", count=5))
    config = Path("run/config.yaml").read_text()
    assert "does not hold the demonstrations" in cli("resume run --data.total_frames 400")[2]
    assert Path("run/config.yaml").read_text() == config
    assert cli("resume run --data.total_frames 400 --data.demonstrations moved.npz")[0] == 0
    assert export("run", "policy.onnx").exists()


def cloned(actions, flipped=False, **settings):
    """An expert who answers the cue with the same end of the action space, or with the other."""
    env = partial(Cue, OBSERVATIONS["float64"], actions)
    shown = saved(episodes(env, lambda cue: extreme(actions, int(cue.max()) ^ flipped)))
    data = RLDataModule(env, 1600, batch_size=8, demonstrations=shown)
    return train(BC(hidden=[16], learning_rate=0.02, **settings), data, **QUIET)


def answers(policy):
    return np.array([policy.act(extreme(OBSERVATIONS["float64"], high)) for high in (0, 1)])


@pytest.mark.parametrize(
    "actions", [OFFSET_ACTIONS, LOPSIDED_ACTIONS, MultiDiscrete([2, 4], start=[-1, 3]), MultiBinary(2)]
)
def test_cloning_follows_either_expert_whatever_the_env_pays(actions):
    for flipped in 0, 1:
        expected = [extreme(actions, high ^ flipped) for high in (0, 1)]
        np.testing.assert_allclose(answers(load_policy(cloned(actions, flipped))), expected, rtol=0.1)


def test_a_clone_finds_the_mean_and_spread_of_a_noisy_expert():
    env, rng = partial(Walk, LOPSIDED_ACTIONS, 200, 200), np.random.default_rng(0)
    shown = saved(episodes(env, lambda _: rng.normal([2.5, -5], [0.05, 3]).astype(np.float32)))
    policy = load_policy(
        train(BC(hidden=[], learning_rate=0.02), RLDataModule(env, 20_000, demonstrations=shown), **QUIET)
    )
    drawn = policy.act_batch(np.zeros((2000, 2)), stochastic=True)
    np.testing.assert_allclose([drawn.mean(0), drawn.std(0)], [[2.5, -5], [0.05, 3]], rtol=0.2)


@pytest.mark.parametrize(
    ("actions", "settings", "learners"),
    [
        (OFFSET_ACTIONS, {}, [PPO, A2C, DQN, partial(DQN, dueling=True)]),
        (LOPSIDED_ACTIONS, {}, [PPO, TRPO]),
        (LOPSIDED_ACTIONS, {"squash": True}, [SAC, TD3, DDPG]),
    ],
)
def test_a_learner_starts_with_the_clones_actions(actions, settings, learners):
    clone, cues = cloned(actions, **settings), np.random.default_rng(0).random((20, 2, 2))

    class Compare(L.Callback):
        def on_train_start(self, trainer, model):
            np.testing.assert_allclose(model.policy().act_batch(cues), load_policy(clone).act_batch(cues), atol=1e-5)
            started.append(model.pretrained)

    started = []
    for number, cls in enumerate(learners):
        env = partial(Cue, actions=actions)
        live(partial(cls, execution="eager"), str(number), env=env, frames=16, init_from=clone, also=Compare())
    assert started == [True] * len(learners)


def test_dqfds_loss_by_hand():
    values = torch.tensor([[1.0, 0.5, 9.0], [0.0, 2.0, 0.0], [4.0, 0.0, 0.0]])
    network = torch.nn.Module()
    network.forward = lambda inputs: values[inputs["observation"]]
    twice = lambda *row: torch.tensor([row, row]).squeeze(1)  # noqa: E731
    batch = {"observation": twice(0), "action": twice(1), "action_mask": twice(True, True, False), "weight": twice(1.0)}
    batch["next"] = {"observation": twice(2), "reward": twice(1.5), "discount": twice(0.25)}
    batch["first_step"] = {"observation": twice(1), "reward": twice(0.0), "discount": twice(0.5)}
    loss = DemonstrationLoss(network, network, False, Mean(huber=True))
    results = loss(TensorDict(batch | {"demonstrated": torch.tensor([True, False])}, [2]))
    one_step, n_step, margin = 0.5**2 / 2, 2 - 0.5, 1 + 0.8 - 0.5
    assert results["loss"].tolist() == pytest.approx([one_step + n_step + margin, one_step + n_step])
    assert results["priority"].tolist() == pytest.approx([0.5, 0.5])


def test_demonstrations_outlast_the_replay_and_keep_their_bonus():
    arrays, model = episodes(Walk), dqfd(demonstration_bonus=50, gamma=0.5)
    fit(model, Walk, 400, replay_size=40, demonstrations=saved(arrays))
    replay, count = model._data._feed.replay, len(arrays["actions"])
    order = np.random.default_rng(0).permutation(count + 40)
    steps = replay.storage.get(order)[np.argsort(order)]
    assert steps["demonstrated"].tolist() == [True] * count + [False] * 40
    np.testing.assert_array_equal(steps["first_step", "observation"][:count], arrays["next_observations"])
    np.testing.assert_array_equal(steps["next", "observation"][0], arrays["next_observations"][2])
    assert steps["next", "reward"][0] == pytest.approx(arrays["rewards"][:3] @ [1, 0.5, 0.25])
    assert (steps[count:] == replay.storage.get(np.arange(count, count + 40))).all()
    priorities = replay.sampler.state_dict()["priorities"]
    assert priorities[:count].min() > 50 > priorities[count:].min()


@pytest.mark.parametrize(("margin_weight", "follows"), [(1, True), (0, False)])
def test_pretraining_follows_a_poor_expert_only_through_the_margin(margin_weight, follows):
    """The expert's actions cost, so their values fall below those that it never shows."""
    arrays = episodes(Cue, lambda cue: 1 if cue.max() else -1)
    model, before_acting = small(DQN, margin=0.8, margin_weight=margin_weight, pretraining=100), []
    watch = Watch(lambda model: model.frames or before_acting.append((model.updates, answers(model.policy()).tolist())))
    fit(model, Cue, 32, {"callbacks": watch}, demonstrations=saved(arrays | {"rewards": arrays["rewards"] - 5}))
    assert (before_acting[-1] == (100, [-1, 1])) == follows


def test_pretraining_copies_to_the_target_and_resumes_in_its_middle():
    def trained(folder, *callbacks):
        L.seed_everything(0, verbose=False)
        model = dqfd()
        train(model, small_data(model, Walk, 64, demonstrations=shown), run_dir=folder, callbacks=[*callbacks], **QUIET)
        return weights(model)

    def compare_networks(model):
        same.append(all(map(torch.equal, model.loss.online.parameters(), model.loss.target.parameters())))

    shown, same = saved(episodes(Walk)), []
    whole = trained("whole", Watch(compare_networks))
    with pytest.raises(SystemExit):
        trained("parts", StopAt(0))
    np.testing.assert_array_equal(trained("parts", L.Callback()), whole)
    assert same[:3] == [True] * 3  # each batch ends on a multiple of the period


@pytest.mark.parametrize(
    "parts",
    [{"distribution": "quantile", "noisy": True, "priorities": "rank"}, {"heads": 2, "dueling": True, "n_step": 1}],
)
def test_dqfd_combines_with_other_parts_and_masks(parts, caplog):
    fit(expert := small(PPO, execution="eager"), Masked, 32).save_checkpoint("expert.ckpt")
    record("expert.ckpt", "dataset", 3, env=Masked)
    fit(model := small(DQN, margin=2, pretraining=50, **parts), Masked, 64, demonstrations="dataset")
    assert model.policy().act([0], [1, 1, 1]) == expert.policy().act([0], [1, 1, 1])
    assert "eagerly" not in caplog.text


@pytest.mark.parametrize("part", [{"core": "gru"}, {"hindsight": 4}, {"heads": 2, "head_share": 0.5}])
def test_dqfd_refuses_the_parts_that_demonstrations_cannot_serve(part):
    with pytest.raises(UsageError, match=f"lack what {list(part)[-1]} needs"):
        DQN(margin=0.8, **part)


LAKE = read_model(table_walk())


def with_rewards(rewards):
    return type(LAKE)(LAKE.shape, None, *LAKE.outcomes[:4], rewards[LAKE.reached], LAKE.terminated)


@given(st.integers(0, 999))
def test_the_soft_optimum_and_its_gradient_agree_with_plain_iteration_under_autograd(seed):
    rng = np.random.default_rng(seed)
    rewards, visits = torch.tensor(rng.normal(size=16), requires_grad=True), rng.random(LAKE.shape)
    pairs, values = torch.tensor(LAKE.state * 4 + LAKE.action), torch.zeros(16, dtype=torch.float64)
    for _ in range(30):
        returns = rewards[LAKE.reached] + 0.5 * values[LAKE.reached] * torch.tensor(~LAKE.terminated)
        action_values = values.new_zeros(64).index_add(0, pairs, torch.tensor(LAKE.chance) * returns).view(16, 4)
        values = action_values.logsumexp(1)
    (torch.tensor(visits) * action_values.log_softmax(1)).sum().backward()
    found, log_policy = soft_optimum(with_rewards(rewards.detach().numpy()), 0.5, np.zeros(16))
    np.testing.assert_allclose(found, values.detach(), atol=1e-7)
    np.testing.assert_allclose(arrival_gap(LAKE, 0.5, np.exp(log_policy), visits), rewards.grad, atol=1e-6)


def occupancy_error(action_values, arrays, gamma):
    """Between the discounted shares of the states in the episodes, and a soft policy's from the same first states."""
    table, shown, here, step = make_env("lit_drl/Gridworld-v0").unwrapped.P, np.zeros(16), np.zeros(16), 0
    for state, ended in zip(arrays["observations"], arrays["terminations"], strict=True):
        shown[state] += gamma**step
        here[state] += step == 0
        step = 0 if ended else step + 1
    policy, own = torch.tensor(action_values).softmax(1).numpy(), np.zeros(16)
    for _ in range(150):
        own, before, here = own + here, here, np.zeros(16)
        for state, action in np.ndindex(16, 4):
            ((_, reached, _, ended),) = table[state][action]
            here[reached] += gamma * before[state] * policy[state, action] * (not ended)
    return np.abs(own / own.sum() - shown / shown.sum()).max()


@pytest.mark.parametrize("corner", [0, 15])
def test_irl_matches_the_experts_occupancy_and_finds_its_goal(corner):
    env, rng = "lit_drl/Gridworld-v0", np.random.default_rng(corner)
    table = make_env(env).unwrapped.P

    def expert(state):
        distances = [math.dist(divmod(table[state][action][0][1], 4), divmod(corner, 4)) for action in range(4)]
        return int(rng.integers(4) if rng.random() < 0.2 else np.argmin(distances))

    arrays, model = episodes(env, expert, 200), MaxEntIRL(gamma=0.9)
    run = train(model, RLDataModule(env, 1000, demonstrations=saved(arrays)), **QUIET)
    assert occupancy_error(model.lookahead.as_array(), arrays, 0.9) < 1e-3
    assert occupancy_error(np.zeros((16, 4)), arrays, 0.9) > 0.03
    rewards = load_reward(run).of(range(16))
    assert rewards[corner] > rewards[15 - corner] + 1
    drawn = load_policy(run).act_batch([5] * 2000, stochastic=True)
    np.testing.assert_allclose(
        np.bincount(drawn) / 2000, torch.tensor(model.lookahead.as_array()[5]).softmax(0), atol=0.04
    )
