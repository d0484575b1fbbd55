"""The datamodule, its collector and its replay."""
