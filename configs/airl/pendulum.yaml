# AIRL with PPO recovers a reward for the swing-up, which --reward_from gives to another run
# First: lit-drl record SOURCE --dataset pendulum/expert-v0
model:
  class_path: PPO
  init_args:
    reward: {class_path: lit_drl.AIRL}
    gamma: 0.95
    gae_lambda: 0.9
    initial_std: 1.0
    learning_rate: {start: 2e-3, end: 1e-4}
data:
  env: Pendulum-v1
  demonstrations: pendulum/expert-v0
  total_frames: 60_000
  rollout_steps: 256
  batch_size: 128
