"""Dataset statistics, task inference, automatic configuration and hyperparameter search."""
