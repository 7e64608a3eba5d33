"""Contextual bandits: only the cost of the chosen action is observed."""
