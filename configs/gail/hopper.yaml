# GAIL with PPO on Hopper-v5, from an expert's states and actions (needs the mujoco extra)
# First: lit-drl record SOURCE --dataset hopper/expert-v0
model:
  class_path: PPO
  init_args:
    reward:
      class_path: lit_drl.GAIL
      init_args: {actions: true}
    learning_rate: {start: 5e-4, end: 1e-5}
data:
  env: Hopper-v5
  demonstrations: hopper/expert-v0
  total_frames: 1e6
  rollout_steps: 256
