"""The predictors and their training loop."""
