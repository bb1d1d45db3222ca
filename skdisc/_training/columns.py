"""Running statistics of the columns, which set their step sizes and the "auto" penalty."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skdisc._training.batches import Batch

# Sorted column numbers, or a slice.
Selection = Any

# A column whose scale grows by this factor counts as changed. Less would disturb settled weights.
SPREAD_JUMP = 2.0

_CHUNK = 1 << 15
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-140, 1e140  # whose squares can still be summed


def touched_columns(batch: Batch) -> Selection:
    """The columns that a batch can change, or all of them where listing would cost more."""
    if 32 * batch.X.nnz < batch.X.shape[1]:
        return np.unique(batch.X.indices)
    return slice(None)


def seen_chunks(moments: np.ndarray, touched: Selection) -> Iterator[np.ndarray]:
    """The touched columns that have been seen, a few at a time to keep temporaries small."""
    if not isinstance(touched, slice):
        yield touched[moments[touched, 0] > 0]
        return
    for start in range(0, len(moments), _CHUNK):
        yield start + np.flatnonzero(moments[start : start + _CHUNK, 0] > 0)


def scales_and_centres(
    moments: np.ndarray, columns: np.ndarray, n_rows: float, centring: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The root mean square of each column's stored values about its centre, and that centre.

    Only a column that is stored in every row can be centred without making the rows denser.
    """
    count, first, total, squares = moments[columns].T
    with np.errstate(over="ignore", invalid="ignore"):
        shift = total / count
        mean, spread = first + shift, np.sqrt(np.maximum(squares / count - shift * shift, 0))
        centred = (count == n_rows) & centring
        scales = np.where(centred & (spread > 0), spread, np.hypot(mean, spread))
    if not (scales <= _LARGEST_SCALE).all():
        column = columns[np.argmin(scales <= _LARGEST_SCALE)]
        raise ValueError(
            f"The values in column {column} of X are too large to be squared in float64. Divide "
            "the column by a constant, or bin it."
        )
    return np.maximum(scales, _SMALLEST_SCALE), np.where(centred, mean, 0.0)
