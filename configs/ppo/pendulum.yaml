# PPO swings the pendulum up
model:
  class_path: PPO
  init_args:
    gamma: 0.95
    gae_lambda: 0.9
    initial_std: 1.0
    entropy_weight: 0.005
    learning_rate: {start: 2e-3, end: 2e-4, fraction: 0.9}
data:
  env: Pendulum-v1
  total_frames: 98_304 # 48 rollouts
  rollout_steps: 256
  batch_size: 128
evaluation:
  every: 10_000
  episodes: 32
  target_return: -175
