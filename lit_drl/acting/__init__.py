"""Choosing actions and playing episodes."""
