# Speed benchmark: Rainbow, two noisy streams of 128, 51 atoms, 8 updates per 80 frames
model:
  class_path: DQN
  init_args:
    hidden: [128]
    layer_norm: false
    n_step: 3
    dueling: true
    noisy: true
    priorities: proportional
    distribution: categorical
    value_range: [0, 100]
    target_period: 500
    learning_rate: 2.5e-4
    max_grad_norm: 0
data:
  env: CartPole-v1
  total_frames: 40_000
  num_envs: 8
  rollout_steps: 10
  frames_per_update: 10
  batch_size: 128
  replay_size: 10_000
  learning_starts: 800
evaluation:
  episodes: 0
