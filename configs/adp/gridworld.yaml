# Approximate value iteration solves the 4×4 grid with 12 Fourier features of the cell's number
model:
  class_path: ADP
  init_args:
    gamma: 0.9
    features: fourier
    order: 11
data:
  env: lit_drl/Gridworld-v0
  total_frames: 5_000
evaluation:
  episodes: 10
