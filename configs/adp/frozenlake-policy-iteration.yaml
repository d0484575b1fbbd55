# Exact policy iteration solves FrozenLake from its table
model:
  class_path: PolicyIteration
data:
  env: FrozenLake-v1
  total_frames: 1_000
evaluation:
  episodes: 100
