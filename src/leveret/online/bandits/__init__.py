"""Contextual bandits: the public `Policy` and its action sampling."""
