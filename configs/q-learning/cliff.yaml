# Q-learning finds the shortest path, along the cliff's edge
model:
  class_path: QLearning
  init_args:
    gamma: 1.0
    epsilon: 0.1
    learning_rate: 0.5
data:
  env: CliffWalking-v1
  total_frames: 15_000
  max_episode_steps: 500
evaluation:
  episodes: 1
