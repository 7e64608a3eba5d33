"""The hashed online learner."""
