"""Tasks reduce one label type to calls of a scorer. `Runner` applies a task to batches."""
