# DQfD gets up the hill that random actions never climb
# First: lit-drl record SOURCE --dataset mountaincar/expert-v0
model:
  class_path: DQN
  init_args:
    margin: 0.8
    n_step: 10
    priorities: proportional
    priority_exponent: 0.4
    importance_exponent: {start: 0.6, end: 1}
    optimizer_kwargs: {weight_decay: 1e-5} # the paper's L2 loss
data:
  env: MountainCar-v0
  demonstrations: mountaincar/expert-v0
  total_frames: 200_000
evaluation:
  every: 1_000
  episodes: 32
  target_return: -110
