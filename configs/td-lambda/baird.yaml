# Off-policy TD diverges on Baird's example: watch train/largest_weight
model:
  class_path: TDLambda
  init_args:
    features:
      - [2, 0, 0, 0, 0, 0, 0, 1]
      - [0, 2, 0, 0, 0, 0, 0, 1]
      - [0, 0, 2, 0, 0, 0, 0, 1]
      - [0, 0, 0, 2, 0, 0, 0, 1]
      - [0, 0, 0, 0, 2, 0, 0, 1]
      - [0, 0, 0, 0, 0, 2, 0, 1]
      - [0, 0, 0, 0, 0, 0, 1, 2]
    initial_weights: [1, 1, 1, 1, 1, 1, 10, 1]
    behaviour_policy: [0.857142857143, 0.142857142857]
    target_policy: [0, 1]
    expected: true
    learning_rate: 0.01
data:
  env: lit_drl/Baird-v0
  total_frames: 1_000
  rollout_steps: 10
evaluation:
  episodes: 0
