"""Data loading: every input format becomes a dataset of batches."""
