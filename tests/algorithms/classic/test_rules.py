"""Each rule against a plain, dense version that replays the same steps, and against the rule that it extends."""

from functools import partial

import numpy as np
import pytest
import torch

from lit_drl import GQ, GTD, LSPE, LSTD, DynaQ, EmphaticTD, Horde, QLearning, ResidualGradient, Sarsa, TDLambda
from lit_drl.envs.table import TableEnv
from tests.toys import Torso
from tests.training import Watch, fit

RNG = np.random.default_rng(0)
STATES, ACTIONS, GAMMA, ALPHA, BETA, TRACE = 5, 3, 0.9, 0.02, 0.05, 0.7
X, FIRST = RNG.normal(size=(STATES, 4)), RNG.normal(size=4)
TARGET, BEHAVIOUR = RNG.dirichlet([5] * ACTIONS, (2, STATES))
OUTCOMES = RNG.integers(STATES, size=(STATES, ACTIONS, 2)).tolist()
TABLE = {
    state: {action: [(0.5, to, to - action / 2, to == 0) for to in pair] for action, pair in enumerate(row)}
    for state, row in enumerate(OUTCOMES)
}
MASKED = TABLE | {4: {action: TABLE[4][action] for action in (1, 2)}}  # the last state allows two actions only
LINEAR = {"gamma": GAMMA, "features": X}
OFF_POLICY = LINEAR | {"target_policy": TARGET, "behaviour_policy": BEHAVIOUR}
STEPPED = {"learning_rate": ALPHA, "initial_weights": FIRST}


def steps_of(model, table=TABLE, num_envs=2):
    """Trains, and returns (env, s, a, r, γ', s', ended) in the order that they were learned from."""
    watch, env = Watch(), partial(TableEnv, table, [1, 2])
    fit(model, env, 120, {"callbacks": watch}, num_envs=num_envs, rollout_steps=20, max_episode_steps=6)
    rollout = torch.cat([batch.rollout for batch in watch.batches])
    after = rollout["next"]
    assert after["terminated"].any()
    assert (after["truncated"] & ~after["terminated"]).any()
    columns = (
        *(torch.arange(num_envs).expand(rollout.shape), rollout["observation"], rollout["action"], after["reward"]),
        *(GAMMA * (~after["terminated"]).double(), after["observation"], after["done"]),
    )
    return list(zip(*(column.flatten().tolist() for column in columns), strict=True))


def plain_prediction(rule, steps, trace=TRACE, target=TARGET):
    w, h, z, followon = FIRST.copy(), np.zeros(4), np.zeros((2, 4)), np.zeros(2)
    for env, s, a, r, gamma, reached, ended in steps:
        x, next_x, rho = X[s], X[reached], target[s, a] / BEHAVIOUR[s, a]
        delta = r + gamma * w @ next_x - w @ x
        followon[env] += 1
        z[env] = rho * (z[env] + x * (trace + (1 - trace) * followon[env] if rule is EmphaticTD else 1))
        if rule is ResidualGradient:
            w += ALPHA * rho * delta * (x - gamma * next_x)
        elif rule is GTD:
            w += ALPHA * (delta * z[env] - gamma * (1 - trace) * (z[env] @ h) * next_x)
            h += BETA * (delta * z[env] - (h @ x) * x)
        else:
            w += ALPHA * delta * z[env]
        z[env] *= gamma * trace * (not ended)
        followon[env] *= gamma * rho * (not ended)
    return w


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (TDLambda, {"trace_decay": TRACE}),
        (TDLambda, {}),
        (EmphaticTD, {"trace_decay": TRACE}),
        (EmphaticTD, {}),
        (GTD, {"trace_decay": TRACE, "helper_learning_rate": BETA}),
        (ResidualGradient, {}),
    ],
)
def test_prediction_follows_its_equations(rule, settings):
    model = rule(**OFF_POLICY, **STEPPED, **settings)
    expected = plain_prediction(rule, steps_of(model), model.trace_decay)
    np.testing.assert_allclose(model.values(range(STATES)), X @ expected)


def test_each_demon_is_gtd_on_its_own_question():
    ending, cumulant = np.array([0.9, 0.5, 0, 1, 0.7]), [3, 1, 4, 1, 5]
    questions = [{}, {"policy": lambda state: BEHAVIOUR[state], "gamma": ending, "cumulant": cumulant.__getitem__}]
    model = Horde(questions=questions, **OFF_POLICY, **STEPPED, trace_decay=TRACE, helper_learning_rate=BETA)
    steps = steps_of(model)
    asked = [(env, s, a, cumulant[to], ending[to] * bool(gamma), to, end) for env, s, a, _, gamma, to, end in steps]
    expected = np.stack([plain_prediction(GTD, steps), plain_prediction(GTD, asked, target=BEHAVIOUR)], 1)
    np.testing.assert_allclose(model.values(range(STATES)), X @ expected)


@pytest.mark.parametrize("rule", [LSTD, LSPE])
def test_least_squares_follows_its_equations(rule):
    model = rule(**OFF_POLICY, trace_decay=TRACE, regularization=0.1, learning_rate=ALPHA if rule is LSPE else None)
    a, gram, b, w, z = np.zeros((4, 4)), 0.1 * np.eye(4), np.zeros(4), np.zeros(4), np.zeros((2, 4))
    for frame, (env, s, action, r, gamma, reached, ended) in enumerate(steps_of(model), 1):
        z[env] = TARGET[s, action] / BEHAVIOUR[s, action] * (z[env] + X[s])
        a, gram, b = a + np.outer(z[env], X[s] - gamma * X[reached]), gram + np.outer(X[s], X[s]), b + r * z[env]
        z[env] *= gamma * TRACE * (not ended)
        for _ in range(40 * (frame % 40 == 0)):
            w += ALPHA * np.linalg.inv(gram) @ (b - a @ w)
    expected = w if rule is LSPE else np.linalg.inv(a + 0.1 * np.eye(4)) @ b
    np.testing.assert_allclose(model.values(range(STATES)), X @ expected)


def trained_from_random_weights(model, table=MASKED):
    """So that no two actions tie."""
    first = np.random.default_rng(1).normal(size=(4, ACTIONS * (1 + getattr(model, "double_q", 0))))
    model.on_fit_start = lambda: model.value_function.as_array().put(range(first.size), first)
    return first, steps_of(model, table, num_envs=1)


@pytest.mark.parametrize("rule", [Sarsa, QLearning, GQ])
def test_control_follows_its_equations_among_legal_actions(rule):
    epsilon, taken = 0.4, []
    model = rule(**LINEAR, learning_rate=ALPHA, trace_decay=TRACE, epsilon=epsilon)
    if rule is Sarsa:  # the last choice of an episode is never taken, so no rollout shows it
        learn = model.learn
        model.learn = lambda stream, step: (learn(stream, step), taken.append(stream.action))[0]
    w, steps = trained_from_random_weights(model)
    h, z = np.zeros((2, *w.shape))
    for t, (_, s, a, r, gamma, reached, ended) in enumerate(steps):
        best, next_best = (max(MASKED[each], key=(X[each] @ w).__getitem__) for each in (s, reached))
        next_a = taken[t] if rule is Sarsa else next_best
        assert rule is not Sarsa or ended or t == len(steps) - 1 or next_a == steps[t + 1][2]
        x, next_x = np.outer(X[s], np.eye(ACTIONS)[a]), np.outer(X[reached], np.eye(ACTIONS)[next_a])
        delta = r + gamma * np.sum(w * next_x) - np.sum(w * x)
        rho = {Sarsa: 1, QLearning: a == best, GQ: (a == best) / (1 - epsilon + epsilon / len(MASKED[s]))}[rule]
        z = rho * z + x
        w += ALPHA * delta * z
        if rule is GQ:
            w -= ALPHA * gamma * (1 - TRACE) * np.sum(z * h) * next_x
            h += model.helper_learning_rate * (delta * z - np.sum(h * x) * x)
        z *= gamma * TRACE * (not ended)
    np.testing.assert_allclose(model.values(range(STATES)), X @ w)


def test_double_q_values_one_estimates_choice_by_the_other():
    model, before = QLearning(**LINEAR, learning_rate=ALPHA, double_q=True), []
    learn = model.learn
    model.learn = lambda *step: (before.append(model.w.copy()), learn(*step))[1]
    updated = []
    for t, (_, s, a, r, gamma, reached, _) in enumerate(trained_from_random_weights(model)[1][:-1]):
        pair, change = before[t].reshape(4, 2, ACTIONS), (before[t + 1] - before[t]).reshape(4, 2, ACTIONS)
        updated.append(own := int(change[:, 1].any()))
        best = max(MASKED[reached], key=(X[reached] @ pair[:, own]).__getitem__)
        expected = np.zeros_like(change)
        expected[:, own, a] = ALPHA * (r + gamma * X[reached] @ pair[:, 1 - own, best] - X[s] @ pair[:, own, a]) * X[s]
        np.testing.assert_allclose(change, expected, atol=1e-12)
    assert 0.3 < np.mean(updated) < 0.7
    np.testing.assert_allclose(model.values(range(STATES)), X @ model.w.reshape(4, 2, ACTIONS).mean(1))


@pytest.mark.parametrize(("replacing", "value"), [(False, 0.1 * (1 + 0.5 + 0.25)), (True, 0.1)])
def test_a_state_visited_three_times_before_a_reward(replacing, value):
    class Thrice(TableEnv):
        def step(self, action):
            self.steps += 1
            return 0, float(self.steps == 3), self.steps == 3, False, {}

    Thrice.steps = 0
    model = Sarsa(gamma=1, trace_decay=0.5, learning_rate=0.1, replacing=replacing)
    fit(model, partial(Thrice, {0: {0: []}}, [0]), 3, num_envs=1)
    assert model.values([0]) == pytest.approx(value)


@pytest.mark.parametrize(
    ("general", "special"),
    [
        (partial(GTD, **OFF_POLICY, helper_learning_rate=0), partial(TDLambda, **OFF_POLICY)),
        (partial(ResidualGradient, **OFF_POLICY, residual=0), partial(TDLambda, **OFF_POLICY)),
        (partial(EmphaticTD, **OFF_POLICY, trace_decay=1), partial(TDLambda, **OFF_POLICY, trace_decay=1)),
        (partial(DynaQ, planning_steps=0), QLearning),
        (partial(Sarsa, features="one-hot"), partial(Sarsa, features=np.eye(STATES))),
    ],
)
def test_one_rule_reduces_to_another(general, special):
    models = [make(learning_rate=ALPHA) for make in (general, special)]
    assert steps_of(models[0]) == steps_of(models[1])
    assert models[0].w.any()
    np.testing.assert_allclose(*(model.values(range(STATES)) for model in models))


@pytest.mark.parametrize(("rule", "share"), [(TDLambda, 0), (ResidualGradient, 1)])
def test_a_network_steps_as_autograd_does(rule, share):
    model, kept = rule(gamma=GAMMA, learning_rate=ALPHA, torso=Torso(width=3), hidden=[3]), {}
    model.on_fit_start = lambda: kept.update({k: v.clone() for k, v in model.state_dict().items()})
    steps = steps_of(model)
    learned, network = model.values(range(STATES)), model.value_function
    model.load_state_dict(kept)
    optimizer = torch.optim.SGD(network.parameters(), ALPHA)
    for _, s, _, r, gamma, reached, _ in steps:
        value, following = network[2](network[1](network[0].torso(torch.eye(STATES)[[s, reached]])))
        optimizer.zero_grad()
        ((r + gamma * (following if share else following.detach()) - value) ** 2 / 2).backward()
        optimizer.step()
    np.testing.assert_allclose(learned, model.values(range(STATES)), atol=1e-5)
