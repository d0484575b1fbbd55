# GAIL with TRPO, as in the paper, from an expert's states alone
# First: lit-drl record SOURCE --dataset acrobot/expert-v0
model:
  class_path: TRPO
  init_args:
    reward: {class_path: lit_drl.GAIL}
data:
  env: Acrobot-v1
  demonstrations: acrobot/expert-v0
  total_frames: 80_000
