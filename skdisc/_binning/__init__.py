"""Numbers into bins: learnt quantiles, given edges, and folded columns."""
