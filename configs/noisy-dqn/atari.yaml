# NoisyNet-DQN (Fortunato et al., 2018); choose the game with --data.env
# Departure: evaluation is without the noise.
# The rest, and its departures, are those of dqn-2015/atari.
model:
  class_path: DQN
  init_args:
    torso: {class_path: lit_drl.CNN, init_args: {channels: [32, 64, 64], kernels: [8, 4, 3], strides: [4, 2, 1]}}
    hidden: [512]
    layer_norm: false
    normalize_observations: false
    gamma: 0.99
    n_step: 1
    double_q: false
    target_period: 10_000 # frames
    epsilon: 0
    evaluation_epsilon: 0
    max_grad_norm: 0
    loss_scale: 32 # gradients are summed over the batch
    learning_rate: 2.5e-4
    optimizer: lit_drl.RMSProp
    optimizer_kwargs: {decay: 0.95, eps: 0.01, centered: true}
    noisy: true
    noise_scale: 0.5
data:
  env: ALE/Breakout-v5
  total_frames: 50e6
  num_envs: 1
  rollout_steps: 4
  frames_per_update: 4
  batch_size: 32
  replay_size: 1e6
  learning_starts: 50_000
  clip_rewards: true
  atari: {sticky_actions: 0, noop_max: 30, terminal_on_life_loss: true, fire_on_reset: false}
evaluation:
  every: 250_000
  episodes: 30
  stochastic: true
