# Double DQN with a pseudo-count bonus (Bellemare et al., 2016); choose the game with --data.env
# Departures: see PseudoCount's; the bonus is added after rewards are clipped; and the target does not mix in
# the Monte Carlo return.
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
    target_period: 10_000 # frames
    epsilon: {start: 1.0, end: 0.1, frames: 1e6}
    evaluation_epsilon: 0.05
    max_grad_norm: 0
    loss_scale: 32 # gradients are summed over the batch
    learning_rate: 2.5e-4
    optimizer: lit_drl.RMSProp
    optimizer_kwargs: {decay: 0.95, eps: 0.01, centered: true}
    bonus: {class_path: lit_drl.PseudoCount, init_args: {weight: 0.05}}
data:
  env: ALE/MontezumaRevenge-v5
  total_frames: 50e6
  num_envs: 1
  rollout_steps: 4
  frames_per_update: 4
  batch_size: 32
  replay_size: 1e6
  learning_starts: 50_000
  clip_rewards: true
  atari: {sticky_actions: 0.25, noop_max: 0, terminal_on_life_loss: false, fire_on_reset: false}
evaluation:
  every: 250_000
  episodes: 30
  stochastic: true
