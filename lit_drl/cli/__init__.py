"""The `lit-drl` command."""
