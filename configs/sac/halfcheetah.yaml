# SAC on HalfCheetah-v5 (needs the mujoco extra)
model:
  class_path: SAC
  init_args:
    learning_rate: 1e-3
    temperature: 0.2
data:
  env: HalfCheetah-v5
  total_frames: 1e6
  learning_starts: 5_000
evaluation:
  every: 10_000
