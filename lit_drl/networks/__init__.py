"""Encoders, torsos, heads and normalisers."""
