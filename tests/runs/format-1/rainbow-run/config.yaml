seed_everything: 0
model:
  class_path: lit_drl.DQN
  init_args:
    epsilon: 0.0
    evaluation_epsilon: 0.05
    target_network: true
    target_period: 250
    double_q: true
    dueling: true
    td_loss: huber
    loss_scale: 1.0
    noisy: true
    noise_scale: 0.5
    noise_period: step
    distribution: categorical
    atoms: 3
    value_range:
    - -5.0
    - 5.0
    heads: null
    head_share: 1.0
    prior_scale: 0.0
    core: null
    core_size: 64
    sequence_length: 16
    burn_in: 4
    stored_memory: true
    margin: null
    margin_weight: 1.0
    pretraining: 2000
    demonstration_bonus: 1.0
    n_step: 3
    priorities: proportional
    priority_exponent: 0.6
    importance_exponent:
      start: 0.4
      end: 1.0
      frames: null
      fraction: null
    hindsight: 0.0
    hindsight_goal: future
    gamma: 0.99
    learning_rate: 0.01
    optimizer: torch.optim.adam.Adam
    optimizer_kwargs: {}
    max_grad_norm: 10.0
    torso:
      class_path: lit_drl.networks.torsos.Flatten
      init_args: {}
    hidden:
    - 4
    activation: relu
    layer_norm: true
    normalize_observations: false
    bonus: null
    reward: null
    frozen: null
    execution: eager
data:
  env: tests.toys.Walk
  env_kwargs: {}
  wrappers: []
  max_episode_steps: null
  atari:
    sticky_actions: null
    noop_max: 30
    frame_skip: 4
    frame_stack: 4
    height: 84
    width: 84
    crop: null
    terminal_on_life_loss: true
    fire_on_reset: true
  total_frames: 64
  clip_rewards: false
  info_keys: []
  num_workers: 0
  save_replay: true
  replay_on_device: false
  num_envs: 2
  rollout_steps: 8
  batch_size: 8
  replay_size: 100000
  learning_starts: 6
  frames_per_update: 4
threads: null
init_from: null
ckpt_path: null
reward_from: null
evaluation:
  episodes: 0
  every: null
  target_return: null
  stochastic: false
  seed: 100000
  opponent: null
saving:
  every_seconds: 60.0
  every_frames: null
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  logger: false
