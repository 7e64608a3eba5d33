"""Atomic writes, the model file and the spill store."""
