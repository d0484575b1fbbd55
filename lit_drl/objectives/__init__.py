"""Tensor maths, and what every loss module and target network shares."""
