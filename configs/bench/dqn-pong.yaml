# Speed benchmark: plain DQN, Nature CNN, 8 updates per 32 frames
model:
  class_path: DQN
  init_args:
    hidden: [512]
    layer_norm: false
    normalize_observations: false
    n_step: 1
    double_q: false
    epsilon: 0.05
    target_period: 1_000
    learning_rate: 1e-4
    max_grad_norm: 10
data:
  env: ALE/Pong-v5
  total_frames: 2_880
  num_envs: 8
  rollout_steps: 4
  frames_per_update: 4
  batch_size: 32
  replay_size: 10_000
  learning_starts: 320
  atari: {sticky_actions: 0}
evaluation:
  episodes: 0
