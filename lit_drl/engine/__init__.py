"""Running updates and policies fast: capture, precision and optimisers."""
