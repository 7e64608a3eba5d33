"""Sequence tagging of words, with built-in feature extraction."""
