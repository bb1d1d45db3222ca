"""The terms of an additive model while it is fitted, and their priors."""
