# DQN balances CartPole in seconds
model:
  class_path: DQN
  init_args:
    n_step: 5
    learning_rate: {start: 1e-3, end: 1e-4}
    epsilon: {start: 1.0, end: 0.02, frames: 10_000}
data:
  env: CartPole-v1
  total_frames: 50_000
evaluation:
  every: 2_500
  episodes: 32
  target_return: 500
