# TRPO on HalfCheetah-v5 (needs the mujoco extra)
model:
  class_path: TRPO
  init_args:
    gae_lambda: 0.97
    cg_iterations: 15
data:
  env: HalfCheetah-v5
  total_frames: 1e6
  rollout_steps: 512
evaluation:
  every: 50_000
