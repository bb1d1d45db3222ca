"""The wide-and-deep estimators: an additive model blended with small networks."""
