# TD3 on Hopper-v5 (needs the mujoco extra)
model:
  class_path: TD3
  init_args:
    learning_rate: 3e-4
data:
  env: Hopper-v5
  total_frames: 1e6
  learning_starts: 10_000
evaluation:
  every: 20_000
