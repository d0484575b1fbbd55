# Speed benchmark: PPO, two LSTMs of 64, 4 epochs of 256 over 8 sequences of 128 frames
model:
  class_path: PPO
  init_args:
    hidden: []
    core: lstm
    sequence_length: 128
    learning_rate: 3e-4
    entropy_weight: 0
    normalize_observations: false
    normalize_rewards: false
data:
  env: CartPole-v1
  total_frames: 20_480
  num_envs: 8
  rollout_steps: 128
  epochs: 4
  batch_size: 256
evaluation:
  episodes: 0
