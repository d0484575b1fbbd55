# PPO lands the lunar lander (needs the box2d extra)
model:
  class_path: PPO
  init_args:
    gamma: 0.995
    gae_lambda: 0.97
data:
  env: LunarLander-v3
  total_frames: 1e6
  num_envs: 16
  epochs: 5
evaluation:
  every: 50_000
  episodes: 32
  target_return: 245
