"""A fitted additive model as a value, and what centres, folds, scores and saves it."""
