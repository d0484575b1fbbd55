# Rainbow tuned to win Pong in minutes on a CPU: half-size frames and a small network
# Games start with up to 30 no-ops, and actions are not sticky.
model:
  class_path: DQN
  init_args:
    torso:
      class_path: lit_drl.CNN
      init_args: {channels: [16, 32], kernels: [6, 3], strides: [3, 2]}
    hidden: [128]
    dueling: true
    double_q: true
    noisy: true
    noise_scale: 0.1
    distribution: categorical
    atoms: 21
    value_range: [-2, 2]
    priorities: proportional
    priority_exponent: 0.5
    n_step: 5
    gamma: 0.97
    target_period: 500
    learning_rate: {start: 1e-3, end: 2e-4, frames: 300_000}
    optimizer_kwargs: {eps: 1.5e-4}
    max_grad_norm: 0
data:
  env: ALE/Pong-v5
  total_frames: 300_000
  num_envs: 16
  rollout_steps: 4
  frames_per_update: 8
  batch_size: 64
  replay_size: 100_000
  learning_starts: 5_000
  atari: {noop_max: 30, sticky_actions: 0, fire_on_reset: false, height: 42, width: 42}
evaluation:
  every: 40_000
  episodes: 8
  target_return: 19
