"""Experiments that count in episodes, as Sutton and Barto's do."""

import gymnasium as gym
import numpy as np
from _report import fit

from lit_drl import RLDataModule


class AtFirstStep(gym.Wrapper):
    """Calls `note(action)` as an episode's first action is taken. By then the last episode has been learned from."""

    def __init__(self, env, note):
        super().__init__(env)
        self.note = note

    def reset(self, **options):
        self.fresh = True
        return self.env.reset(**options)

    def step(self, action):
        if self.fresh:
            self.fresh = False
            self.note(action)
        return self.env.step(action)


def first_episodes(model, env, count, seed, note=None, **data):
    """Trains for `count` episodes, and returns [count, 2]: the return and the length of each."""
    episodes = []

    def enough(model, experience):
        episodes.extend(experience.episodes)
        return len(episodes) > count

    wrappers = [lambda env: AtFirstStep(env, note)] if note else []
    fit(model, RLDataModule(env, 10**7, rollout_steps=200, wrappers=wrappers, **data), seed, enough)
    return np.array(episodes[:count])
