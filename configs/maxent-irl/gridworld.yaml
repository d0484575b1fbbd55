# Maximum causal entropy IRL on a 4×4 grid, in 10 iterations
# First: lit-drl record SOURCE --dataset gridworld/expert-v0 --episodes 200
model:
  class_path: MaxEntIRL
  init_args:
    gamma: 0.9
data:
  env: lit_drl/Gridworld-v0
  demonstrations: gridworld/expert-v0
  total_frames: 1_000
