# AlphaGo Zero's 20-block run (Silver et al., 2017), which needs a cluster
# The paper's 700,000 updates on 2,048 positions came from 4.9 million games; a game is taken as 200 moves here.
# Departures, beside those of the class: the learning rate falls in a line, where the paper's drops tenfold at 400,000
# and 600,000 updates. Each rank's window holds a hundredth of the paper's 500,000 games.
# On several ranks, divide batch_size and frames_per_update by their number.
model:
  class_path: AlphaZero
  init_args:
    torso:
      class_path: lit_drl.ResNet
      init_args: {blocks: 19, channels: 256}
    hidden: [256]
    simulations: 1600
    noise_share: 0.25
    noise_concentration: 0.03
    temperature: 1
    temperature_moves: 30
    weight_penalty: 1e-4
    promotion_games: 400
    promotion_period: 1.4e6 # frames, which is 1,000 updates
    promotion_score: 0.55
    optimizer: torch.optim.SGD
    optimizer_kwargs: {momentum: 0.9}
    learning_rate: {start: 1e-2, end: 1e-4}
data:
  env: go(board_size=19,komi=7.5)
  total_frames: 980e6
  num_envs: 32
  batch_size: 2048
  frames_per_update: 1400
  replay_size: 1e6
  learning_starts: 100_000
evaluation:
  opponent: mcts-1600
