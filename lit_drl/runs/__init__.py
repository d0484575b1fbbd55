"""What surrounds training: run folders, checkpoints, evaluation, tracking and progress."""
