"""Value methods from before deep learning: tabular, linear, or with a small network. They learn in NumPy."""
