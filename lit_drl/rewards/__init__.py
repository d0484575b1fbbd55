"""Parts that rewrite rewards."""
