"""The deep sea of bsuite (Osband et al., 2020): 20 heads with random priors find what dithering needs 2ᴺ episodes for.

A size counts as solved once a tenth of all episodes so far have found the treasure.
"""

import numpy as np
from _report import Report, fit

from lit_drl import DQN, RLDataModule

SIZES, SEEDS, MOST_EPISODES = (10, 12, 14), range(3), 800


def episodes_needed(size, seed, **exploration):
    found = []

    def is_solved(_, experience):
        found.extend(episode.total_reward > 0.5 for episode in experience.episodes)
        return np.mean(found) >= 0.1

    settings = {"hidden": [32], "layer_norm": False, "n_step": 1, "target_period": 16, "learning_rate": 3e-3}
    sizes = {
        "num_envs": 1,
        "rollout_steps": size,
        "frames_per_update": 2,
        "batch_size": 64,
        "learning_starts": 10 * size,
    }
    data = RLDataModule("lit_drl/DeepSea-v0", MOST_EPISODES * size, env_kwargs={"size": size, "layout": seed}, **sizes)
    fit(DQN(**settings, **exploration), data, seed, is_solved)
    return len(found)


report, needed = Report("Bootstrapped DQN in the deep sea"), []
for size in SIZES:
    needed.append(np.median([episodes_needed(size, seed, heads=20, prior_scale=3, head_share=0.5) for seed in SEEDS]))
    holds = needed[-1] < min(2**size / 2, MOST_EPISODES)
    report.compare(f"Episodes to solve size {size}", float(needed[-1]), f"well under {2**size}", holds)
failures = sum(episodes_needed(SIZES[-1], seed, epsilon=0.05) == MOST_EPISODES for seed in SEEDS)
what = f"Seeds that ε-greedy fails on at size {SIZES[-1]}, in {MOST_EPISODES} episodes"
report.compare(what, f"{failures} of {len(SEEDS)}", "all", failures == len(SEEDS))
report.axes.semilogy(SIZES, needed, "o-", label="bootstrapped")
report.axes.semilogy(SIZES, np.exp2(SIZES), "--", label="2ᴺ")
report.axes.set(xlabel="size N", ylabel="episodes")
report.finish()
