# Behaviour cloning of an expert's swing-ups
# First: lit-drl record SOURCE --dataset pendulum/expert-v0
model:
  class_path: BC
data:
  env: Pendulum-v1
  demonstrations: pendulum/expert-v0
  total_frames: 200_000
