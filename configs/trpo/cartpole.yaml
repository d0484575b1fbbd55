# TRPO balances CartPole
model:
  class_path: TRPO
data:
  env: CartPole-v1
  total_frames: 100_000
evaluation:
  every: 10_000
  episodes: 32
  target_return: 500
