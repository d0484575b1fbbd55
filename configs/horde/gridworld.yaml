# Horde answers four questions from one random walk in the 4×4 grid
model:
  class_path: Horde
  init_args:
    trace_decay: 0.4
    learning_rate: {start: 0.02, end: 0}
    helper_learning_rate: 1e-5 # a table needs little correction
    questions:
      - {gamma: 0.9} # the return of the random walk itself
      - {gamma: 0.9, policy: [0.5, 0, 0, 0.5]} # the return of going up or left
      - {gamma: 0.9, policy: [0, 0.5, 0.5, 0], cumulant: 1} # the discounted steps to a corner, going right or down
      - gamma: 0.0 # the chance that the next cell is in the top row
        cumulant: [1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
data:
  env: lit_drl/Gridworld-v0
  total_frames: 50_000
evaluation:
  episodes: 0
