"""The Python half of basis.pxd."""

from dataclasses import dataclass

import numpy as np

from skdisc.nn._layers import Child

# `Feature` of nodes.pxd. One that `continues` is in the run of the one before it.
FEATURE = np.dtype([("field", "i4"), ("continues", "i4"), ("factor", "f4"), ("centre", "f4")])


@dataclass(frozen=True, eq=False, repr=False)
class Standardised(Child):
    """Sparse columns that a `Linear` layer takes without scaling, or through these `features`."""

    features: np.ndarray | None = None


def plain_weights(
    features: np.ndarray, scales: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the intercept of an ordinary product that gives the same."""
    scaled = weights * (scales[0, features["field"]] * features["factor"])[:, None]
    sums = scaled.cumsum(axis=0, dtype=np.float64)
    firsts = np.maximum.accumulate(np.where(features["continues"], 0, np.arange(len(features))))
    table = sums - sums[firsts] + scaled[firsts]
    return table.astype(np.float32), -(scaled * features["centre"][:, None]).sum(0, np.float64)
