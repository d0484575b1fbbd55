# A2C balances CartPole
model:
  class_path: A2C
  init_args:
    entropy_weight: 0
data:
  env: CartPole-v1
  total_frames: 300_000
evaluation:
  every: 10_000
  episodes: 32
  target_return: 500
