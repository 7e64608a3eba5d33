"""The pass loop, its callbacks and the solvers that it runs."""
