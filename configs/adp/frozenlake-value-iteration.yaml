# Exact value iteration solves FrozenLake from its table
model:
  class_path: ValueIteration
data:
  env: FrozenLake-v1
  total_frames: 5_000
  rollout_steps: 10 # frames per sweep
evaluation:
  episodes: 100
