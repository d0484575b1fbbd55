"""What the classic methods learn, what they store, and what they refuse."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box

from lit_drl import (
    ADP,
    DQN,
    GQ,
    GTD,
    LSTD,
    DynaQ,
    EmphaticTD,
    FittedQ,
    Horde,
    PolicyIteration,
    QLearning,
    ResidualGradient,
    RLDataModule,
    Sarsa,
    TDLambda,
    TrainingError,
    UsageError,
    ValueIteration,
    export,
    load_policy,
    load_values,
)
from lit_drl.envs.table import TableEnv
from lit_drl.envs.textbook import BAIRD_FEATURES, BOYAN_FEATURES
from tests.lives import live, whole_and_resumed
from tests.toys import Calendar, Counter, Cue, Masked
from tests.training import fit, small

GRID, WALK, BAIRD = "lit_drl/Gridworld-v0", "lit_drl/RandomWalk-v0", "lit_drl/Baird-v0"
SHORTEST = -np.array([0, 1, 2, 3, 1, 2, 3, 2, 2, 3, 2, 1, 3, 2, 1, 0])


def trained(model, env, frames, steps=None, **data):
    fit(model, env, frames, num_envs=1, rollout_steps=steps or frames, **data)
    return model


def push_along(observation):
    return [0, 0, 1] if observation[1] > 0 else [1, 0, 0]


@pytest.mark.parametrize(
    ("make", "iterations", "values"),
    [
        (PolicyIteration, 1, [0, -14, -20, -22]),
        (partial(ValueIteration, target_policy=[0.25] * 4), 2, [0, -1.75, -2, -2]),
        (PolicyIteration, 2, SHORTEST),
        (ValueIteration, 3, SHORTEST),
        (partial(ADP, features="fourier", order=15), 3, SHORTEST),
    ],
)
def test_planning_gives_the_grids_known_values(make, iterations, values):
    model = trained(make(gamma=1), GRID, iterations, 1)
    np.testing.assert_allclose(model.values(range(len(values))), values, atol=1e-4)
    assert [model.policy().act(cell) for cell in (1, 4, 11, 14)] == [3, 0, 2, 1]


@pytest.mark.parametrize("planner", [PolicyIteration, ValueIteration])
def test_planning_leaves_out_the_actions_that_the_table_does(planner):
    table = {0: {1: [(1.0, 1, -1.0, False)]}, 1: {0: [(1.0, 1, -5.0, True)], 1: [(1.0, 1, -2.0, True)]}}
    assert trained(planner(gamma=1), partial(TableEnv, table, [0]), 3, 1).values([0, 1]).tolist() == [-3, -2]


def test_approximate_dp_diverges_at_the_known_rate():
    model = trained(ADP(gamma=0.9, features=[[1], [2]], initial_weights=1), "lit_drl/TsitsiklisVanRoy-v0", 5, 1)
    assert model.w.item() == pytest.approx((0.9 * (6 - 4 * 0.01) / 5) ** 5, 1e-5)


@pytest.mark.parametrize(("rule", "low", "high"), [(TDLambda, 20, np.inf), (EmphaticTD, 0, 1), (GTD, 1, 3)])
def test_only_plain_td_diverges_on_bairds_example(rule, low, high):
    triad = {"features": BAIRD_FEATURES, "target_policy": [0, 1], "behaviour_policy": [6 / 7, 1 / 7]}
    triad |= {"initial_weights": [1, 1, 1, 1, 1, 1, 10, 1], "learning_rate": 0.03, "expected": True}
    model = trained(rule(**triad, **{"helper_learning_rate": 0.1} if rule is GTD else {}), BAIRD, 120)
    assert low < np.abs(model.values(range(7))).max() < high


@pytest.mark.parametrize(("rule", "values"), [(ResidualGradient, [0.5, 0.75, 0.25]), (TDLambda, [0.5, 1, 0])])
def test_the_a_split_in_expectation(rule, values):
    model = trained(rule(gamma=1, learning_rate=0.3, expected=True), "lit_drl/ASplit-v0", 200)
    np.testing.assert_allclose(model.values(range(3)), values, atol=0.05)


def test_lstd_finds_boyans_weights():
    model = trained(LSTD(gamma=1, features=BOYAN_FEATURES), "lit_drl/BoyanChain-v0", 2000)
    np.testing.assert_allclose(model.w[:, 0], [-24, -16, -8, 0], atol=0.5)


@pytest.mark.parametrize(
    ("make", "solves"),
    [
        (partial(DynaQ, planning_steps=10, learning_rate=0.5), True),
        (partial(DynaQ, planning_steps=0, learning_rate=0.5), False),
        (FittedQ, True),
        (partial(FittedQ, features="fourier", order=15), True),
        (partial(FittedQ, iterations=1), False),
    ],
)
def test_reusing_few_steps_solves_the_grid(make, solves):
    model = trained(make(gamma=1, epsilon=1), GRID, 600)
    assert np.allclose(model.values(range(1, 15)).max(1), SHORTEST[1:15], atol=0.05) == solves


def test_fitted_q_with_a_network_reads_the_cue():
    model = trained(FittedQ(epsilon=1, iterations=2), Cue, 60)
    np.testing.assert_allclose(model.values([np.zeros((2, 2)), np.ones((2, 2))]), [[0, 0.5, 1], [1, 0.5, 0]], atol=0.1)


def test_fitted_q_bootstraps_from_legal_actions_only():
    table = {0: {0: [(1.0, 1, 0.0, False)], 1: [(1.0, 0, 9.0, True)]}, 1: {0: [(1.0, 1, 1.0, True)]}}
    model = trained(FittedQ(gamma=1, epsilon=1, initial_weights=5), partial(TableEnv, table, [0]), 30)
    assert model.values([0]).tolist() == [[1, 9]]


def test_stated_policies_keep_to_legal_actions():
    model = trained(TDLambda(target_policy=[0.2, 0.2, 0.6]), Masked, 50)  # the env raises at an illegal action
    assert [model.policy().act([0], mask) for mask in ([1, 1, 1], [0, 1, 0])] == [1, 0]


def test_the_shipped_policy_is_the_target_policy():
    policy = trained(TDLambda(target_policy=[0.2, 0.8], behaviour_policy=[0.5, 0.5]), WALK, 5).policy()
    assert policy.act_batch([3] * 2000, stochastic=True).mean() == pytest.approx(0.8, abs=0.03)


def test_a_stored_model_gives_its_values_and_imports_no_function():
    model, observations = Horde(target_policy=push_along), [[-0.5, 0.0], [-0.45, 0.01]]
    fit(model, "MountainCar-v0", 80).save_checkpoint("a.ckpt")
    assert model.policy().act([0, 0.01]) == 2
    assert model.values(observations).all()
    np.testing.assert_array_equal(load_values("a.ckpt")(observations), model.values(observations))
    with pytest.raises(UsageError, match=r"target_policy is the text .*push_along.* Pass the function"):
        load_policy("a.ckpt").act([0, 0])
    with pytest.raises(UsageError, match="State it as a table"):
        export("a.ckpt", "a.onnx")
    fit(small(DQN, execution="eager"), "CartPole-v1", 8).save_checkpoint("b.ckpt")
    with pytest.raises(UsageError, match="Use load_policy"):
        load_values("b.ckpt")


def test_a_network_with_traces_resumes_exactly():
    make = partial(Sarsa, hidden=[4], trace_decay=0.5, normalize_observations=True)
    np.testing.assert_array_equal(*whole_and_resumed(make, "runs", stops=[20], frames=64))


def test_traces_clear_where_a_resume_drops_an_episode():
    model = live(partial(small, Sarsa), "run", frames=64, env=Calendar)
    assert all(stream.discount and stream.action is not None for stream in model.streams)
    model.on_episodes_cut(np.array([True, False]))
    assert [(stream.discount > 0, stream.action is None) for stream in model.streams] == [(False, True), (True, False)]


def test_fine_tuning_takes_the_parents_features():
    live(partial(QLearning, order=2), "parent", frames=16)
    assert live(Sarsa, "child", frames=16, init_from="parent").order == 2


@pytest.mark.parametrize(
    ("make", "env", "kind"),
    [
        (QLearning, "Blackjack-v1", "one-hot"),
        (QLearning, "CartPole-v1", "tiles"),
        (QLearning, "Acrobot-v1", "fourier"),
        (QLearning, partial(Cue, Box(0, 255, (3, 8, 8), np.uint8)), "network"),
        (partial(QLearning, hidden=[]), "CartPole-v1", "network"),
        (LSTD, "CartPole-v1", "fourier"),
        (DynaQ, "Acrobot-v1", "tiles"),
        (FittedQ, "CartPole-v1", "network"),
    ],
)
def test_default_features_suit_the_method_and_the_env(make, env, kind):
    RLDataModule(env).connect(model := make())
    assert model.features == kind


def table_env(outcomes):
    return partial(TableEnv, {0: {0: outcomes}}, [0])


@pytest.mark.parametrize(
    ("make", "env", "message"),
    [
        (partial(Sarsa, features="one-hot"), "CartPole-v1", "row for each observation.*Use tiles"),
        (partial(Sarsa, features="tile"), WALK, "features must be one of"),
        (partial(Sarsa, features=[[1], [2]]), WALK, "2 rows. Give one for each of the 19"),
        (partial(Sarsa, features=[[1], [2, 3]]), WALK, "rows of equal length"),
        (partial(Sarsa, features="tiles", order=2), WALK, "order has no effect on tiles"),
        (partial(Sarsa, tiles=100), "CartPole-v1", "too many.*Lower tiles"),
        (partial(Sarsa, bounds=[[0, 1]]), "CartPole-v1", "each of the observation's 4 numbers"),
        (partial(Sarsa, initial_weights=[1, 2]), WALK, "one for each of the 19 features"),
        (partial(Sarsa, order=2, replacing=True), WALK, "Use one-hot or tiles"),
        (partial(Sarsa, max_grad_norm=1), WALK, "does not use max_grad_norm"),
        (partial(Sarsa, execution="compiled"), WALK, "cannot run as compiled"),
        (partial(GQ, hidden=[4]), WALK, "GQ cannot use network"),
        (partial(DynaQ, trace_decay=0.5), WALK, "does not use trace_decay"),
        (partial(QLearning, double_q=True, trace_decay=0.5), WALK, "double_q has no traces"),
        (partial(LSTD, learning_rate=0.1), WALK, "does not use learning_rate"),
        (partial(LSTD, features="tiles"), "CartPole-v1", "at most 2048 features, not 5000"),
        (partial(TDLambda, target_policy=[0.5, 0.6]), WALK, "sum to 1"),
        (partial(TDLambda, target_policy=[1.0]), WALK, r"give it the shape \(2,\)"),
        (partial(TDLambda, target_policy=lambda _: [1.0]), WALK, r"give it the shape \(2,\)"),
        (partial(TDLambda, target_policy=[0, 1], behaviour_policy=[1, 0]), WALK, "never takes an action"),
        (partial(TDLambda, target_policy=[0, 0, 1]), Masked, "no chance to any legal action"),
        (partial(TDLambda, expected=True, trace_decay=0.5), WALK, "have no traces"),
        (partial(TDLambda, expected=True), Counter, "needs the env's model"),
        (partial(Horde, questions=[{"discount": 1}]), WALK, "among policy, gamma, cumulant"),
        (partial(Horde, questions=[{"gamma": 2}]), WALK, r"questions\[0\].gamma must be between"),
        (ADP, "CartPole-v1", "needs the env's model.*use FittedQ"),
        (ADP, table_env([(0.5, 0, 0.0, True)]), "probabilities sum to 1"),
        (ADP, table_env([(1.0, 3, 0.0, True)]), "is not a model"),
        (ADP, lambda: gym.wrappers.ClipReward(gym.make(WALK), 0, 1), "knows nothing of the wrapper ClipReward"),
    ],
)
def test_bad_input_is_refused(make, env, message):
    with pytest.raises(UsageError, match=message):
        fit(make(), env, 40)


def test_amp_is_refused():
    with pytest.raises(UsageError, match="Sarsa learns in NumPy, without bf16-mixed"):
        fit(Sarsa(), WALK, 8, {"precision": "bf16-mixed"})


def test_a_policy_that_never_ends_has_no_undiscounted_values():
    with pytest.raises(TrainingError, match="Lower gamma"):
        fit(PolicyIteration(gamma=1), BAIRD, 8)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_overflow_stops_the_run():
    with pytest.raises(TrainingError, match="diverged"):
        trained(QLearning(learning_rate=1e30), GRID, 500)
