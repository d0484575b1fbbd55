"""The classic methods as a textbook's reader would write them: one NumPy loop over a Gymnasium env, and no checks."""

import itertools

import numpy as np

GAMMA, EPSILON, ALPHA, TRACE = 0.99, 0.1, 0.1, 0.9


def epsilon_greedy(q, rng):
    return rng.integers(len(q)) if rng.random() < EPSILON else q.argmax()


def q_learning(env, frames, rng, planning_steps=0):
    q, model, seen = np.zeros((env.observation_space.n, env.action_space.n)), {}, []
    state, _ = env.reset(seed=0)
    for _ in range(frames):
        action = epsilon_greedy(q[state], rng)
        reached, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += ALPHA * (reward + GAMMA * (not terminated) * q[reached].max() - q[state, action])
        if planning_steps:
            if (state, action) not in model:
                seen.append((state, action))
            model[state, action] = reward, reached, terminated
            for index in rng.integers(len(seen), size=planning_steps):
                reward, after, ended = model[pair := seen[index]]
                q[pair] += ALPHA * (reward + GAMMA * (not ended) * q[after].max() - q[pair])
        state = env.reset()[0] if terminated or truncated else reached


def sarsa_with_tiles(env, frames, rng):
    low, high = env.observation_space.low, env.observation_space.high
    shifts, firsts, strides = np.outer(np.arange(8), [1, 3]) % 8 / 8, 81 * np.arange(8), np.array([9, 1])

    def active(observation):
        return (8 * (observation - low) / (high - low) + shifts).astype(int) @ strides + firsts

    w, z = np.zeros((2, 8 * 81, env.action_space.n))
    x = active(env.reset(seed=0)[0])
    action = epsilon_greedy(w[x].sum(0), rng)
    for _ in range(frames):
        observation, reward, terminated, truncated, _ = env.step(action)
        next_x = active(observation)
        next_q = w[next_x].sum(0)
        next_action = epsilon_greedy(next_q, rng)
        error = reward + GAMMA * (not terminated) * next_q[next_action] - w[x, action].sum()
        z *= GAMMA * TRACE
        z[x, action] += 1
        w += ALPHA / 8 * error * z
        x, action = next_x, next_action
        if terminated or truncated:
            x, z[:] = active(env.reset()[0]), 0
            action = epsilon_greedy(w[x].sum(0), rng)


def q_learning_with_fourier(env, frames, rng):
    low, high = env.observation_space.low, env.observation_space.high
    waves = np.pi * np.array(list(itertools.product(range(4), repeat=len(low))))

    def features(observation):
        return np.cos(waves @ ((observation - low) / (high - low)))

    w, x = np.zeros((env.action_space.n, len(waves))), features(env.reset(seed=0)[0])
    for _ in range(frames):
        q = w @ x
        action = epsilon_greedy(q, rng)
        observation, reward, terminated, truncated, _ = env.step(action)
        next_x = features(observation)
        w[action] += ALPHA / 16 * (reward + GAMMA * (not terminated) * (w @ next_x).max() - q[action]) * x
        x = features(env.reset()[0]) if terminated or truncated else next_x


def random_steps(env, frames, rng):
    """(state, reward, discount, reached, ended) under the uniform policy."""
    (state, _), actions = env.reset(seed=0), env.action_space.n
    for _ in range(frames):
        reached, reward, terminated, truncated, _ = env.step(rng.integers(actions))
        yield state, reward, GAMMA * (not terminated), reached, terminated or truncated
        state = env.reset()[0] if terminated or truncated else reached


def td_lambda(env, frames, rng):
    v, z = np.zeros((2, env.observation_space.n))
    for state, reward, discount, reached, ended in random_steps(env, frames, rng):
        z[state] += 1
        v += ALPHA * (reward + discount * v[reached] - v[state]) * z
        z *= 0 if ended else GAMMA * TRACE


def gtd(env, frames, rng, gammas=(1.0,)):
    """With several `gammas`, a Horde."""
    gammas = np.array(gammas)
    w, h, z = np.zeros((3, env.observation_space.n, len(gammas)))
    for state, reward, discount, reached, ended in random_steps(env, frames, rng):
        z[state] += 1
        error, overlap, expected = reward + discount * gammas * w[reached] - w[state], (z * h).sum(0), h[state].copy()
        w += ALPHA * error * z
        w[reached] -= ALPHA * discount * gammas * (1 - TRACE) * overlap
        h += ALPHA / 10 * error * z
        h[state] -= ALPHA / 10 * expected
        z *= 0 if ended else GAMMA * gammas * TRACE


def lstd(env, frames, rng):
    states = env.observation_space.n
    a, b, z = 1e-3 * np.eye(states), np.zeros(states), np.zeros(states)
    for state, reward, discount, reached, ended in random_steps(env, frames, rng):
        z[state] += 1
        a[:, state] += z
        a[:, reached] -= discount * z
        b += reward * z
        z *= 0 if ended else GAMMA * TRACE
    return np.linalg.solve(a, b)
