# Tuned Double DQN with proportional prioritised replay (Schaul et al., 2016); choose the game with --data.env
# For the rank-based variant: priorities rank, priority_exponent 0.7, and importance_exponent from 0.5.
# Departures: errors are not clipped to ±1 in the priorities, and the actions share no bias.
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
    double_q: true
    target_period: 30_000 # frames
    epsilon: {start: 1.0, end: 0.01, frames: 1e6}
    evaluation_epsilon: 0.001
    max_grad_norm: 0
    loss_scale: 32 # gradients are summed over the batch
    learning_rate: 6.25e-5
    optimizer: lit_drl.RMSProp
    optimizer_kwargs: {decay: 0.95, eps: 0.01, centered: true}
    priorities: proportional
    priority_exponent: 0.6
    importance_exponent: {start: 0.4, end: 1}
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
