# Double DQN balances CartPole
model:
  class_path: DQN
  init_args:
    n_step: 5
    epsilon: {start: 1.0, end: 0.02, frames: 10_000}
    double_q: true
data:
  env: CartPole-v1
  total_frames: 60_000
evaluation:
  every: 2_500
  episodes: 32
  target_return: 500
