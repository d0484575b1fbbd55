# PPO swings the pendulum up
model:
  class_path: PPO
  init_args:
    gamma: 0.95
    learning_rate: {start: 2e-3, end: 0}
data:
  env: Pendulum-v1
  total_frames: 100_000
evaluation:
  every: 10_000
  episodes: 32
  target_return: -175
