# NFQ balances a pole from one batch of about 200 random episodes
model:
  class_path: FittedQ
  init_args:
    gamma: 0.95
    epsilon: 1.0
    hidden: [5, 5]
    iterations: 20
    fit_steps: 30
data:
  env: lit_drl/PoleBalancing-v0
  total_frames: 2_100
  rollout_steps: 2_100
evaluation:
  episodes: 5
