# SARSA(λ) with tile coding and replacing traces solves MountainCar
model:
  class_path: Sarsa
  init_args:
    gamma: 1.0
    features: tiles
    tilings: 8
    tiles: 8
    trace_decay: 0.9
    replacing: true
    epsilon: 0.0 # values start at 0, which is optimistic
    learning_rate: {start: 0.06, end: 0.005}
data:
  env: MountainCar-v0
  total_frames: 100_000
evaluation:
  episodes: 10
