# PPO on Hopper-v5 (needs the mujoco extra)
model:
  class_path: PPO
  init_args:
    learning_rate: {start: 5e-4, end: 5e-5, fraction: 0.9}
data:
  env: Hopper-v5
  total_frames: 1e6
  rollout_steps: 256
evaluation:
  every: 50_000
