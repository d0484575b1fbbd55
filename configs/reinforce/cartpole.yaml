# REINFORCE with a baseline balances CartPole
model:
  class_path: Reinforce
data:
  env: CartPole-v1
  total_frames: 200_000
evaluation:
  every: 10_000
  episodes: 32
  target_return: 500
