# Speed benchmark: TRPO, two 64-64 tanh networks, a policy step and 5 value steps on 8 × 128 frames
model:
  class_path: TRPO
  init_args:
    normalize_observations: false
    normalize_rewards: false
data:
  env: CartPole-v1
  total_frames: 122_880
  num_envs: 8
  rollout_steps: 128
  epochs: 5
  batch_size: 1024
evaluation:
  episodes: 0
