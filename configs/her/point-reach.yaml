# SAC with hindsight replay steers a point to any goal, from a reward that comes only there
model:
  class_path: SAC
  init_args: {hindsight: 4, gamma: 0.95, hidden: [64, 64], temperature: 0.1, tau: 0.02}
data:
  env: lit_drl/PointReach-v0
  total_frames: 16_000
  num_envs: 4
  frames_per_update: 4
  batch_size: 128
  info_keys: [is_success]
evaluation:
  every: 2_000
  episodes: 32
