# TD3 swings the pendulum up
model:
  class_path: TD3
  init_args:
    hidden: [64, 64]
    gamma: 0.98
    n_step: 3
    learning_rate: 2e-3
    tau: 0.01
data:
  env: Pendulum-v1
  total_frames: 20_000
  batch_size: 128
evaluation:
  every: 2_000
  episodes: 32
  target_return: -175
