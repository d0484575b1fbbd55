# The first DQN (Mnih et al., 2013), with no target network; choose the game with --data.env
# A frame is one agent step, which is 4 console frames. The paper skips 3 in Space Invaders.
# The paper gives no discount, RMSProp settings, warm-up or crop position: those here are ours.
# Departures: the agent sees the maximum of two console frames, and weights start orthogonal.
model:
  class_path: DQN
  init_args:
    torso:
      class_path: lit_drl.CNN
      init_args: {channels: [16, 32], kernels: [8, 4], strides: [4, 2]}
    hidden: [256]
    layer_norm: false
    normalize_observations: false
    gamma: 0.95
    n_step: 1
    double_q: false
    dueling: false
    target_network: false
    epsilon: {start: 1.0, end: 0.1, frames: 1e6}
    evaluation_epsilon: 0.05
    td_loss: squared
    max_grad_norm: 0
    learning_rate: 2e-4
    optimizer: lit_drl.RMSProp
    optimizer_kwargs: {decay: 0.99, eps: 1e-6}
data:
  env: ALE/Breakout-v5
  total_frames: 10e6
  num_envs: 1
  rollout_steps: 1
  frames_per_update: 1
  batch_size: 32
  replay_size: 1e6
  learning_starts: 100
  clip_rewards: true
  atari:
    height: 110
    width: 84
    crop: [18, 102]
    sticky_actions: 0
    noop_max: 0
    terminal_on_life_loss: false
    fire_on_reset: false
evaluation:
  every: 50_000
  stochastic: true
