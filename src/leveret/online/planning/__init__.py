"""Resolves a training request into a plan: a learner, its data, and a configuration with no unset option."""
