# AlphaZero on Connect Four: the latest network always plays, with no promotion matches
model:
  class_path: AlphaZero
  init_args:
    torso:
      class_path: lit_drl.ResNet
      init_args: {blocks: 2, channels: 32}
    simulations: 40
    c_puct: 2.0
    temperature_moves: 16
    promotion_games: 0
data:
  env: connect_four
  total_frames: 450_000
  replay_size: 80_000
evaluation:
  episodes: 20
