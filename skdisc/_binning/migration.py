"""Completes the bins and sketches of files in formats 1 and 2."""

from typing import Any

import numpy as np

from skdisc._binning.calibration import NO_VALUES

# Of the mean spacing, taken to be clear around an edge. Less makes a wrong label rarer, but adds
# digits to more of the names that an old file gave.
_CLEAR_SHARE = 1e-3


def guess_above(edges: np.ndarray, counts: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """`Bins.above` for a file that was saved without it, from the spacing of the values."""
    with np.errstate(invalid="ignore", over="ignore"):
        counts = np.maximum(counts, 1)
        spacing = np.fmin((edges - typical[:-1]) / counts[:-1], (typical[1:] - edges) / counts[1:])
        return edges + _CLEAR_SHARE * np.nan_to_num(spacing, posinf=0)


def migrated_sketch(sketch: Any) -> Any:
    return {"whole": np.zeros(len(sketch["columns"]), bool), "medians": NO_VALUES} | sketch
