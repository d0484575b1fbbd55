# Rainbow balances CartPole
model:
  class_path: DQN
  init_args:
    n_step: 5
    dueling: true
    noisy: true
    priorities: proportional
    distribution: categorical
    value_range: [0, 100]
data:
  env: CartPole-v1
  total_frames: 60_000
evaluation:
  every: 2_500
  episodes: 32
  target_return: 500
