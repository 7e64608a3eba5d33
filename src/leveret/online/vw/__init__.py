"""Vowpal Wabbit compatibility: its flags, model files and output formats. Everything here works on a `Learner`."""
