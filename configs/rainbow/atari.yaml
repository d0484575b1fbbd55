# Rainbow (Hessel et al., 2018); choose the game with --data.env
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
    n_step: 3
    double_q: true
    target_period: 8_000 # frames
    epsilon: 0
    evaluation_epsilon: 0.001
    max_grad_norm: 0
    learning_rate: 6.25e-5
    optimizer: torch.optim.Adam
    optimizer_kwargs: {eps: 1.5e-4}
    dueling: true
    noisy: true
    noise_scale: 0.5
    distribution: categorical
    atoms: 51
    value_range: [-10, 10]
    priorities: proportional
    priority_exponent: 0.5
    importance_exponent: {start: 0.4, end: 1}
data:
  env: ALE/Breakout-v5
  total_frames: 50e6
  num_envs: 1
  rollout_steps: 4
  frames_per_update: 4
  batch_size: 32
  replay_size: 1e6
  learning_starts: 20_000
  clip_rewards: true
  atari: {sticky_actions: 0, noop_max: 30, terminal_on_life_loss: true, fire_on_reset: false}
evaluation:
  every: 250_000
  episodes: 30
  stochastic: true
