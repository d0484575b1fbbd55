import math
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformReward
from tensordict import TensorDict

from lit_drl import (
    A3C,
    AIRL,
    DQN,
    GAIL,
    PPO,
    RND,
    SAC,
    TRPO,
    LearnedReward,
    QLearning,
    UsageError,
    ValueIteration,
    load_policy,
    load_reward,
)
from lit_drl.ranks import ALONE
from lit_drl.spaces import Spaces
from tests.experts import CONTINUOUS_WALK, episodes, often, saved
from tests.toys import Walk, table_walk
from tests.training import Watch, fit, small, weights


class Sides(gym.Env):
    """It shows the side that the last action chose, and pays nothing."""

    observation_space = Discrete(3)

    def __init__(self, continuous=False):
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 2, {}

    def step(self, action):
        self.steps += 1
        return int(np.sum(action) > 0), 0.0, False, self.steps == 4, {}


class Ledge(gym.Env):
    """Action 1 ends the episode. All states look alike, so only the ending tells one policy from another."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 0.0, bool(action), self.steps == 10, {}


def batch(**columns):
    steps = {name: torch.tensor(values) for name, values in columns.items()}
    steps["next", "observation"] = steps.pop("reached")
    steps["next", "terminated"] = steps.pop("terminated", torch.zeros(2, dtype=torch.bool))
    return TensorDict(steps, [2])


def as_table(scorer, values):
    scorer.head.weight.data[0], scorer.head.bias.data[0] = torch.tensor(values), 0


def built(cls, values, **settings):
    reward = cls(hidden=[], **settings)
    reward.build(Spaces(Sides.observation_space, Discrete(2)))
    as_table(reward.scorer, values)
    return reward


def test_gails_loss_and_the_papers_reward_by_hand():
    reward = built(GAIL, [math.log(3), -math.log(4), 0], form="positive")  # the learner's with chance 1/4 and 4/5
    steps = batch(reached=[0, 1], demonstrated=[True, False])
    assert reward(steps).tolist() == pytest.approx([-math.log(1 / 4), -math.log(4 / 5)])
    assert reward.loss(steps)["loss"].tolist() == pytest.approx([-math.log(3 / 4), -math.log(4 / 5)])


def test_the_absorbing_states_logit_is_taken_off():
    reward = built(GAIL, [1.0, -9.0, 0])
    steps = batch(reached=[0, 1], terminated=[False, True])  # logits of 1 and -5, as they are bounded
    expected = pytest.approx([3 + math.log(0.501 / 0.126), -3 + math.log(0.501 / 0.126)], abs=1e-5)
    assert reward.observe(steps, 1 / 8, ALONE).tolist() == expected
    assert reward(steps).tolist() == expected


def test_airls_logit_by_hand():
    reward = built(AIRL, [1.0, 2.0, 0])
    as_table(reward.potential, [10.0, 20.0, 30.0])
    reward.gamma, reward.log_prob = 0.5, lambda steps: torch.tensor([-0.1, -0.2])
    steps = batch(observation=[2, 0], reached=[0, 1], terminated=[False, True])
    assert reward(steps).tolist() == pytest.approx([1 + 5 - 30 + 0.1, 2 + 0 - 10 + 0.2])


@pytest.mark.parametrize("low", [0, -np.inf])
def test_actions_beyond_the_bounds_look_as_the_env_takes_them(low):
    reward = GAIL(actions=True)
    reward.build(Spaces(Sides.observation_space, Box(low, 4, (1,))))
    assert reward.of([0, 0], [[4], [9]]).std() < 1e-6 < reward.of([0, 0], [[4], [3]]).std()


def imitate(model, env, act, frames=512):
    return fit(model, env, frames, demonstrations=saved(episodes(env, act)))


def quick(cls=GAIL, **settings):
    return cls(hidden=[8], learning_rate=0.02, batch_size=16, frames_per_update=16, **settings)


@pytest.mark.parametrize("cls", [PPO, TRPO, SAC, DQN, QLearning])
def test_opposite_experts_give_opposite_policies(cls):
    env = partial(Sides, cls is SAC)
    for side in 0, 1:
        action = np.float32([side - 0.5]) if cls is SAC else side
        model = small(cls, gamma=0.5, reward=quick(actions=cls is DQN), **{"temperature": 0.05} if cls is SAC else {})
        imitate(model, env, lambda _, action=action: action)
        assert [int(np.sum(model.policy().act(state)) > 0) for state in (2, side)] == [side, side]


@pytest.mark.parametrize(("form", "expert", "learned"), [("absorbing", 1, 1), ("absorbing", 0, 0), ("positive", 1, 0)])
def test_only_the_papers_reward_pays_for_survival_whatever_the_expert_does(form, expert, learned):
    model = small(PPO, reward=quick(form=form), gamma=0.9, execution="eager")
    imitate(model, Ledge, lambda _: expert, 256)
    assert model.policy().act(0) == learned


@pytest.mark.parametrize("cls", [PPO, DQN, QLearning])
def test_the_envs_reward_is_logged_and_never_learned_from(cls):
    def trained(factor):
        torch.manual_seed(0)
        model, watch = small(cls, reward=often(GAIL), execution="eager"), Watch()
        env = lambda: TransformReward(Walk(), lambda reward: factor * reward)  # noqa: E731
        fit(model, env, 128, {"callbacks": watch}, demonstrations=saved(episodes(Walk)))
        return weights(model), np.array([each.total_reward for batch in watch.batches for each in batch.episodes])

    (first, returns), (second, other_returns) = trained(1), trained(-7)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(other_returns, -7 * returns)


def test_replayed_steps_get_todays_reward_and_keep_their_bonus():
    model = small(SAC, reward=often(GAIL), bonus=RND(width=4), execution="eager")
    imitate(model, CONTINUOUS_WALK, None, 64)
    stack = model._data._feed.replay.sample(8)[None]
    bonuses, relabelled = stack["next", "reward"].clone(), model._imitating.relabel(stack)
    assert (bonuses > 0).all()
    torch.testing.assert_close(relabelled["next", "reward"][0], bonuses[0] + model.reward_model(stack[0]))


def test_another_run_trains_on_airls_reward_and_resumes_without_its_source(cli, caplog):
    for side in 0, 1:
        imitate(small(PPO, reward=quick(AIRL), gamma=0.5), Sides, lambda _, side=side: side).save_checkpoint("irl.ckpt")
        rewards = load_reward("irl.ckpt").of([0, 1])
        flags = f"--data.env {__name__}.Sides --data.total_frames 200 --trainer.logger false --evaluation.episodes 0"
        assert cli(f"fit --model QLearning {flags} --reward_from irl.ckpt --run_dir {side}")[0] == 0
        Path("irl.ckpt").unlink()
        assert cli(f"resume {side} --data.total_frames 1000 --trust")[0] == 0
        assert rewards.argmax() == load_policy(str(side)).act(2) == side
        np.testing.assert_array_equal(load_reward(str(side)).of([0, 1]), rewards)
    assert "eagerly" not in caplog.text
    assert "the reward that it holds" in cli("fit --ckpt_path 0 --reward_from 1 --trust")[2]
    with pytest.raises(UsageError, match="was learned with observations Discrete"):
        fit(small(PPO, reward=load_reward("0")), Walk, 32)


def test_a_discriminator_is_no_reward_for_another_run():
    imitate(small(PPO, reward=quick(), execution="eager"), Sides, None, 32).save_checkpoint("gail.ckpt")
    with pytest.raises(UsageError, match="recovered no reward"):
        load_reward("gail.ckpt")
    with pytest.raises(UsageError, match="--reward_from"):
        fit(small(PPO, reward=LearnedReward()), Sides, 32)


@pytest.mark.parametrize(
    ("cls", "settings", "cause"),
    [
        (DQN, {"reward": AIRL()}, "AIRL needs the likelihood"),
        (PPO, {"reward": AIRL(), "core": "gru"}, "without a core"),
        (DQN, {"reward": GAIL(), "n_step": 3}, "n_step"),
        (DQN, {"reward": GAIL(), "core": "gru"}, "core"),
        (DQN, {"reward": GAIL(), "hindsight": 4}, "hindsight"),
        (DQN, {"reward": GAIL(), "margin": 1}, "margin"),
        (A3C, {"reward": GAIL()}, "use A2C"),
        (ValueIteration, {"reward": GAIL()}, "use QLearning"),
        (PPO, {"reward": GAIL}, "must be an instance"),
    ],
)
def test_what_cannot_imitate_says_so(cls, settings, cause):
    with pytest.raises(UsageError, match=cause):
        imitate(cls(**settings), table_walk, None)


def test_init_from_keeps_a_fixed_reward_and_lets_a_discriminator_go(cli):
    imitate(small(PPO, reward=quick(AIRL), execution="eager"), Sides, None, 32).save_checkpoint("irl.ckpt")
    rewards = load_reward("irl.ckpt").of([0, 1])
    flags = "--trust --trainer.logger false --evaluation.episodes 0"
    assert cli(f"fit --init_from irl.ckpt --model.reward null {flags}")[0] == 0
    for _ in range(2):
        assert cli(f"fit --init_from irl.ckpt --reward_from irl.ckpt --run_dir child {flags}")[0] == 0
        assert cli(f"fit --init_from child --run_dir grandchild {flags}")[0] == 0
    np.testing.assert_array_equal(load_reward("grandchild").of([0, 1]), rewards)
    Path("plain.yaml").write_text("model: {init_args: {reward: null}}")
    for run, choice in ("flag", "--model.init_args.reward null"), ("file", "--config plain.yaml"):
        assert cli(f"fit --init_from child {choice} --run_dir {run} {flags}")[0] == 0
        with pytest.raises(UsageError, match="recovered no reward"):
            load_reward(run)
