# Greedy-GQ(λ) with tile coding solves MountainCar
model:
  class_path: GQ
  init_args:
    features: tiles
    trace_decay: 0.8
    epsilon: 0.0 # values start at 0, which is optimistic
    learning_rate: {start: 0.02, end: 0.002}
    helper_learning_rate: 0.0005
data:
  env: MountainCar-v0
  total_frames: 100_000
evaluation:
  episodes: 10
