# DQN with hindsight replay turns any 15 bits into any other 15
model:
  class_path: DQN
  init_args: {hindsight: 4, gamma: 0.9, hidden: [256], layer_norm: false, epsilon: 0.1, learning_rate: 1e-3, target_period: 500}
data:
  env: lit_drl/BitFlip-v0
  total_frames: 40_000
  num_envs: 16
  rollout_steps: 8
  frames_per_update: 8
  info_keys: [is_success]
evaluation:
  every: 4_000
  episodes: 64
