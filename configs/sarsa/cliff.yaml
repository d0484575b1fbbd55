# SARSA takes the safe path along the cliff
model:
  class_path: Sarsa
  init_args:
    gamma: 1.0
    epsilon: 0.1
    learning_rate: {start: 0.5, end: 0.02}
data:
  env: CliffWalking-v1
  total_frames: 30_000
  max_episode_steps: 500
evaluation:
  episodes: 1
