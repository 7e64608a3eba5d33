"""Active learning: the public `ActiveLearner`, and interactive labeling sessions."""
