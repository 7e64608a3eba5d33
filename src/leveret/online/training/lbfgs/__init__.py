"""Full-batch training by L-BFGS."""
