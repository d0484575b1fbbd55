# AlphaGo Zero on a 9×9 board, sized for a GPU
model:
  class_path: AlphaZero
  init_args:
    torso:
      class_path: lit_drl.ResNet
      init_args: {blocks: 6, channels: 64}
    hidden: [128]
    simulations: 200
    unvisited: parent
    temperature_moves: 16
    promotion_games: 100
    promotion_period: 200_000
    learning_rate: {start: 2e-3, end: 1e-4}
data:
  env: go(board_size=9)
  total_frames: 20e6
  num_envs: 512
  replay_size: 1e6
  learning_starts: 50_000
evaluation:
  episodes: 20
  opponent: mcts-2000
