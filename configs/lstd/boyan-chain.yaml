# LSTD(λ) finds the weights (-24, -16, -8, 0) of Boyan's chain
model:
  class_path: LSTD
  init_args:
    gamma: 1.0
    trace_decay: 0.4
    features: # states 0 to 12
      - [0, 0, 0, 1]
      - [0, 0, 0.25, 0.75]
      - [0, 0, 0.5, 0.5]
      - [0, 0, 0.75, 0.25]
      - [0, 0, 1, 0]
      - [0, 0.25, 0.75, 0]
      - [0, 0.5, 0.5, 0]
      - [0, 0.75, 0.25, 0]
      - [0, 1, 0, 0]
      - [0.25, 0.75, 0, 0]
      - [0.5, 0.5, 0, 0]
      - [0.75, 0.25, 0, 0]
      - [1, 0, 0, 0]
data:
  env: lit_drl/BoyanChain-v0
  total_frames: 10_000
evaluation:
  episodes: 0
