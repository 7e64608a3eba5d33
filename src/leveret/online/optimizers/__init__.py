"""Optimizers update a weight table from the gradients of one row."""
