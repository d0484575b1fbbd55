# Random network distillation leads DQN down the one rewarding path of 2¹⁴ in the deep sea
model:
  class_path: DQN
  init_args:
    bonus: {class_path: lit_drl.RND, init_args: {weight: 0.5}}
    hidden: [64]
    n_step: 1
    epsilon: 0.05
    target_period: 56
    learning_rate: 2e-3
data:
  env: lit_drl/DeepSea-v0
  env_kwargs: {size: 14}
  total_frames: 30_000
  num_envs: 2
  rollout_steps: 14
  batch_size: 64
  replay_size: 3_000 # a stored bonus does not fall, so old steps must leave
  learning_starts: 140
evaluation:
  every: 1_400
  episodes: 1
  target_return: 0.9
