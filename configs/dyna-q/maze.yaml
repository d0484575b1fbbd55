# Dyna-Q plans its way through the maze in a few episodes
model:
  class_path: DynaQ
  init_args:
    gamma: 0.95
    epsilon: 0.1
    learning_rate: 0.1
    planning_steps: 50
data:
  env: lit_drl/DynaMaze-v0
  total_frames: 5_000
evaluation:
  episodes: 1
