# GAIL with SAC swings the pendulum up, from an expert's states alone
# First: lit-drl record SOURCE --dataset pendulum/expert-v0
model:
  class_path: SAC
  init_args:
    reward:
      class_path: lit_drl.GAIL
      init_args: {frames_per_update: 8}
    hidden: [64, 64]
    gamma: 0.98
    learning_rate: 2e-3
    tau: 0.01
data:
  env: Pendulum-v1
  demonstrations: pendulum/expert-v0
  total_frames: 10_000
  batch_size: 128
