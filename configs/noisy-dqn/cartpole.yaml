# NoisyNet-DQN balances CartPole
model:
  class_path: DQN
  init_args:
    n_step: 5
    noisy: true
    noise_period: episode
data:
  env: CartPole-v1
  total_frames: 60_000
evaluation:
  every: 2_500
  episodes: 32
  target_return: 500
