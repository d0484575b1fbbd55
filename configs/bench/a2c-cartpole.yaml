# Speed benchmark: A2C, two 64-64 tanh networks, one update per 8 × 5 frames
model:
  class_path: A2C
  init_args:
    entropy_weight: 0
    normalize_observations: false
    normalize_rewards: false
data:
  env: CartPole-v1
  total_frames: 80_000
  num_envs: 8
  rollout_steps: 5
evaluation:
  episodes: 0
