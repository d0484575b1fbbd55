"""Small tasks that show what a method can do. Their ids start with `lit_drl/`."""

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation

import lit_drl.envs.textbook  # noqa: F401  (registers them)


def cartpole_without_velocity(render_mode: str | None = None) -> gym.Env:
    """CartPole that shows the position and the angle alone, so a policy needs memory."""
    env = CartPoleEnv(render_mode=render_mode)
    assert isinstance(env.observation_space, Box)
    seen = Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return TransformObservation(env, lambda state: state[::2], seen)


gym.register(
    "lit_drl/CartPoleNoVelocity-v0",
    f"{__name__}:cartpole_without_velocity",
    max_episode_steps=500,
    reward_threshold=475,
)
