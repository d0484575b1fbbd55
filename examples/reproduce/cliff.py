"""Sutton and Barto, example 6.6: SARSA keeps away from the cliff, while Q-learning walks its edge and falls."""

import numpy as np
from _episodes import first_episodes
from _report import Report

from lit_drl import QLearning, Sarsa

RUNS = 10

report = Report("Cliff walking, with ε = 0.1 and α = 0.5")
for method, published in (Sarsa, -25), (QLearning, -50):
    models = [method(gamma=1, epsilon=0.1, learning_rate=0.5) for _ in range(RUNS)]
    returns = np.mean(
        [first_episodes(model, "CliffWalking-v1", 500, seed)[:, 0] for seed, model in enumerate(models)], 0
    )
    report.axes.plot(np.convolve(returns, np.ones(10) / 10, "valid"), label=method.__name__)
    online = returns[100:].mean()
    report.compare(f"{method.__name__}: return while learning", online, published, abs(online - published) < 7)
best = np.mean([model.values([36]).max() for model in models])
report.compare("QLearning: value of the start", best, -13, abs(best + 13) < 0.1)
report.axes.set(xlabel="Episode", ylabel="Return", ylim=(-100, 0))
report.finish()
