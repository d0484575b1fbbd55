# DRQN remembers a sign for six steps, which DQN cannot
model:
  class_path: DQN
  init_args: {core: gru, core_size: 32, hidden: [32], sequence_length: 8, burn_in: 2, gamma: 0.95, learning_rate: 3e-3}
data:
  env: lit_drl/TMaze-v0
  total_frames: 20_000
evaluation:
  every: 1_000
  episodes: 32
  target_return: 1
