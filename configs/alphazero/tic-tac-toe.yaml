# AlphaGo Zero on tic-tac-toe, until it cannot be beaten
model:
  class_path: AlphaZero
  init_args:
    torso:
      class_path: lit_drl.ResNet
      init_args: {blocks: 1, channels: 32}
    simulations: 32
    play_simulations: 100
data:
  env: tic_tac_toe
  total_frames: 40_000
  replay_size: 10_000
evaluation:
  episodes: 20
threads: 1
