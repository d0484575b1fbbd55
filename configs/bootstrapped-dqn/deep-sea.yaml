# Bootstrapped DQN with random priors finds the one rewarding path of 2¹² in the deep sea
model:
  class_path: DQN
  init_args: {heads: 20, prior_scale: 3, head_share: 0.5, hidden: [32], layer_norm: false, n_step: 1, target_period: 16, learning_rate: 3e-3}
data:
  env: lit_drl/DeepSea-v0
  env_kwargs: {size: 12}
  total_frames: 30_000
  num_envs: 1
  rollout_steps: 12
  frames_per_update: 2
  batch_size: 64
  learning_starts: 120
evaluation:
  every: 1_200
  episodes: 1
  target_return: 0.9
