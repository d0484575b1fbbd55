"""Train on an env of your own, with an action mask and a logged `info` value.

    python examples/own_env.py

The same from the command line, in this folder:

    lit-drl fit --model DQN --data.env own_env:Maze-v0 --data.total_frames 1e4 --data.info_keys [found]
"""

import gymnasium as gym
import lightning as L
import numpy as np

from lit_drl import DQN, RLDataModule, load_policy, train

MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


class Maze(gym.Env):
    """Walk to a goal that moves every episode. Steps off the grid are masked."""

    def __init__(self, size=4):
        self.size = size
        cell = gym.spaces.MultiDiscrete([size, size])
        self.observation_space = gym.spaces.Dict(agent=cell, goal=cell)
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.agent, self.goal = np.transpose(np.divmod(cells, self.size))
        return self._observation(), self._info()

    def step(self, action):
        self.agent = self.agent + MOVES[action]
        info = self._info()
        return self._observation(), float(info["found"]), info["found"], False, info

    def _observation(self):
        return {"agent": self.agent.copy(), "goal": self.goal.copy()}

    def _info(self):
        reached = self.agent + MOVES
        on_the_grid = ((reached >= 0) & (reached < self.size)).all(axis=1)
        return {"action_mask": on_the_grid, "found": bool((self.agent == self.goal).all())}


gym.register("Maze-v0", Maze, max_episode_steps=12)


def main():
    L.seed_everything(0)
    run = train(DQN(gamma=0.8), RLDataModule("Maze-v0", total_frames=10_000, info_keys=["found"]))

    policy, env, found = load_policy(run), gym.make("Maze-v0"), []
    for seed in range(50):
        observation, info = env.reset(seed=seed)
        policy.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            action = policy.act(observation, info["action_mask"])
            observation, _, terminated, truncated, info = env.step(action)
        found.append(info["found"])
    return np.mean(found)


if __name__ == "__main__":
    print(f"The policy finds the goal in {main():.0%} of episodes.")
