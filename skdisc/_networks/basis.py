"""The Python half of basis.pxd."""

import numpy as np

# `Feature` of nodes.pxd. One that `continues` is in the run of the one before it.
FEATURE = np.dtype([("field", "i4"), ("continues", "i4"), ("factor", "f4"), ("centre", "f4")])


def plain_weights(
    features: np.ndarray, scales: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the intercept of an ordinary product that gives the same."""
    scaled = weights * (scales[0, features["field"]] * features["factor"])[:, None]
    sums = scaled.cumsum(axis=0, dtype=np.float64)
    firsts = np.maximum.accumulate(np.where(features["continues"], 0, np.arange(len(features))))
    table = sums - sums[firsts] + scaled[firsts]
    return table.astype(np.float32), -(scaled * features["centre"][:, None]).sum(0, np.float64)
