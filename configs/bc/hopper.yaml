# Behaviour cloning on Hopper-v5 (needs the mujoco extra)
# First: lit-drl record SOURCE --dataset hopper/expert-v0
model:
  class_path: BC
data:
  env: Hopper-v5
  demonstrations: hopper/expert-v0
  total_frames: 1e6
