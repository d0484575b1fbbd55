# DRQN with random sequences that start from a blank memory (Hausknecht and Stone, 2015); choose the game with --data.env
# It sees one frame at a time. Departures: the norm of the whole gradient is clipped, not the LSTM's alone,
# and sequences start at every fifth step of an episode.
# The rest, and its departures, are those of dqn-2015/atari.
model:
  class_path: DQN
  init_args:
    torso: {class_path: lit_drl.CNN, init_args: {channels: [32, 64, 64], kernels: [8, 4, 3], strides: [4, 2, 1]}}
    hidden: []
    layer_norm: false
    normalize_observations: false
    gamma: 0.99
    n_step: 1
    double_q: false
    target_period: 10_000 # frames
    epsilon: {start: 1.0, end: 0.1, frames: 1e6}
    evaluation_epsilon: 0.05
    max_grad_norm: 10
    learning_rate: 0.1
    optimizer: torch.optim.Adadelta
    optimizer_kwargs: {rho: 0.95}
    core: lstm
    core_size: 512
    sequence_length: 10
    burn_in: 0
    stored_memory: false
data:
  env: ALE/Breakout-v5
  total_frames: 10e6
  num_envs: 1
  rollout_steps: 4
  frames_per_update: 1
  batch_size: 320 # 32 sequences
  replay_size: 400_000
  learning_starts: 50_000
  clip_rewards: true
  atari: {sticky_actions: 0, noop_max: 30, terminal_on_life_loss: true, fire_on_reset: false, frame_stack: 1}
evaluation:
  every: 250_000
  episodes: 30
  stochastic: true
