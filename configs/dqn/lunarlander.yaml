# DQN lands the lunar lander (needs the box2d extra)
model:
  class_path: DQN
  init_args:
    dueling: true
    epsilon: {start: 1.0, end: 0.05, frames: 30_000}
data:
  env: LunarLander-v3
  total_frames: 300_000
evaluation:
  every: 20_000
  episodes: 16
  target_return: 240
