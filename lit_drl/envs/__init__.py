"""Making envs and stepping them in batches. Nothing here imports torch, so workers start fast."""
