# PPO on Pong with the Nature CNN
# Games start with up to 30 no-ops, and actions are not sticky.
# For another game, give --data.env and --evaluation.target_return null.
model:
  class_path: PPO
  init_args:
    clip_range: 0.1
    learning_rate: {start: 2.5e-4, end: 2.5e-5, fraction: 0.9}
    entropy_weight: 0.01
    normalize_rewards: false
data:
  env: ALE/Pong-v5
  total_frames: 5e6
  num_envs: 8
  rollout_steps: 128
  epochs: 4
  batch_size: 256
  atari: {noop_max: 30, sticky_actions: 0}
evaluation:
  every: 100_000
  target_return: 19
