# The naive residual gradient settles on the wrong values of the A-split
model:
  class_path: ResidualGradient
  init_args:
    gamma: 1.0
    learning_rate: {start: 0.01, end: 0}
data:
  env: lit_drl/ASplit-v0
  total_frames: 50_000
evaluation:
  episodes: 0
