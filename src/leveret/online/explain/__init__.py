"""Feature effects, per-row contributions and hash collisions of a learner, by feature name."""
