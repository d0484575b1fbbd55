# PPO balances CartPole in seconds
model:
  class_path: PPO
data:
  env: CartPole-v1
  total_frames: 100_000
evaluation:
  every: 5_000
  episodes: 32
  target_return: 500
