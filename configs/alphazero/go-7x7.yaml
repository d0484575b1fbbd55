# AlphaGo Zero on a 7×7 board, sized for a CPU
model:
  class_path: AlphaZero
  init_args:
    torso:
      class_path: lit_drl.ResNet
      init_args: {blocks: 2, channels: 32}
    simulations: 32
    unvisited: parent
    temperature_moves: 12
    promotion_games: 24
    promotion_period: 12_000
data:
  env: go(board_size=7)
  total_frames: 300_000
  replay_size: 60_000
evaluation:
  episodes: 4
