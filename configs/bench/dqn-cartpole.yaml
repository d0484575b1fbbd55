# Speed benchmark: plain DQN, MLP 120-84, 8 updates per 80 frames
model:
  class_path: DQN
  init_args:
    hidden: [120, 84]
    layer_norm: false
    n_step: 1
    double_q: false
    epsilon: 0.05
    target_period: 500
    learning_rate: 2.5e-4
    max_grad_norm: 10
    execution: compiled # as `auto` does in a long run
data:
  env: CartPole-v1
  total_frames: 120_000
  num_envs: 8
  rollout_steps: 10
  frames_per_update: 10
  batch_size: 128
  replay_size: 10_000
  learning_starts: 800
evaluation:
  episodes: 0
