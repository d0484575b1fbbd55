# Speed benchmark: PPO, shared Nature CNN, 4 epochs of 256 over 8 × 128 frames
model:
  class_path: PPO
  init_args:
    hidden: [512]
    learning_rate: 2.5e-4
    clip_range: 0.1
    entropy_weight: 0.01
    normalize_observations: false
    normalize_rewards: false
data:
  env: ALE/Pong-v5
  total_frames: 6_144
  num_envs: 8
  rollout_steps: 128
  epochs: 4
  batch_size: 256
  atari: {sticky_actions: 0}
evaluation:
  episodes: 0
