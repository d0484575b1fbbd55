# Speed benchmark: TD3, 256-256, one update of 256 after every frame (needs the mujoco extra)
model:
  class_path: TD3
  init_args:
    hidden: [256, 256]
    learning_rate: 3e-4
    execution: compiled # as `auto` does in a long run
data:
  env: HalfCheetah-v5
  total_frames: 1_800
  num_envs: 1
  rollout_steps: 1
  frames_per_update: 1
  batch_size: 256
  replay_size: 10_000
  learning_starts: 256
evaluation:
  episodes: 0
