seed_everything: 0
model:
  class_path: lit_drl.PPO
  init_args:
    clip_range: 0.2
    gae_lambda: 0.95
    value_weight: 0.5
    shared_body: false
    core: null
    core_size: 64
    sequence_length: 16
    entropy_weight: 0.01
    normalize_rewards: true
    initial_std: 0.6
    gamma: 0.99
    learning_rate: 0.01
    optimizer: torch.optim.adam.Adam
    optimizer_kwargs: {}
    max_grad_norm: 0.5
    torso:
      class_path: lit_drl.networks.torsos.Flatten
      init_args: {}
    hidden:
    - 4
    activation: tanh
    layer_norm: false
    normalize_observations: true
    bonus: null
    reward:
      class_path: lit_drl.AIRL
      init_args:
        learning_rate: 0.001
        weight_decay: 1.0
        batch_size: 128
        frames_per_update: 8
        history: 40000
        actions: false
        hidden:
        - 4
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
  epochs: 10
  demonstrations: expert.npz
  demonstration_episodes: null
  demonstration_stride: null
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
