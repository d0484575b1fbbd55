"""Riedmiller (2005): NFQ learns to balance a pole from one batch of random episodes.

A run succeeds if its last greedy policy keeps the pole up for 3000 steps. The control has γ = 0, so it sees the fall
only when it is too late.
"""

from _report import Report, fit

from lit_drl import FittedQ, RLDataModule, make_env

ENV, RUNS = "lit_drl/PoleBalancing-v0", 10
EPISODE = 10.5  # the mean length of a random one


def balances(episodes, gamma, seed):
    frames = int(episodes * EPISODE)
    model = FittedQ(gamma=gamma, epsilon=1, hidden=[5, 5], iterations=20, fit_steps=30)
    policy, env = fit(model, RLDataModule(ENV, frames, rollout_steps=frames), seed).policy(), make_env(ENV)
    observation, _ = env.reset(seed=seed)
    fell = timed_out = False
    while not (fell or timed_out):
        observation, _, fell, timed_out, _ = env.step(policy.act(observation))
    return not fell


report = Report("Neural fitted Q on pole balancing")
for name, episodes, gamma, published, least, most in (
    ("50 episodes", 50, 0.95, 46, 40, 100),
    ("200 episodes", 200, 0.95, 100, 90, 100),
    ("Control: 50 episodes, γ = 0", 50, 0.0, "none", 0, 30),
):
    percent = 100 * sum(balances(episodes, gamma, seed) for seed in range(RUNS)) // RUNS
    report.axes.bar(name, percent)
    report.compare(f"{name}: successes, %", percent, published, least <= percent <= most)
report.axes.set(ylabel="Runs that succeed, %")
report.finish()
