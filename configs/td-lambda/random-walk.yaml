# TD(λ) learns the values of the 19-state random walk
model:
  class_path: TDLambda
  init_args:
    gamma: 1.0
    trace_decay: 0.8
    learning_rate: {start: 0.1, end: 0}
data:
  env: lit_drl/RandomWalk-v0
  total_frames: 50_000
evaluation:
  episodes: 0
