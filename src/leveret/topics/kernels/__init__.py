"""Compiled kernels for topic models."""
