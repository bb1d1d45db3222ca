"""How a linear model's training is shared between threads."""

import numpy as np

from skdisc._core.memory import aligned_array
from skdisc._models.columns import Selection, seen_chunks

_TABLE_SIZE = 4096  # small enough to be looked up in the first-level cache
_RAREST = 1 / 4096  # of the rows; threads seldom meet on a rarer column
_FEWEST_ROWS, _MOST_ROWS = 64, 32_768  # per thread, between merges


class PrivateColumns:
    """The commonest columns, of which each thread trains a copy; see linear_train.pyx."""

    def __init__(
        self,
        moments: np.ndarray,
        touched: Selection,
        n_rows: float,
        slots: np.ndarray,
        n_threads: int,
    ) -> None:
        chunks = seen_chunks(moments, touched)
        common = [columns[moments[columns, 0] >= _RAREST * n_rows] for columns in chunks]
        columns = np.concatenate(common)
        columns = columns[np.argsort(-moments[columns, 0], kind="stable")]
        places, first = np.unique(columns % _TABLE_SIZE, return_index=True)
        self.table = np.full(_TABLE_SIZE, -1, np.int64)
        self.table[places] = columns[first]
        self.copies = aligned_array((n_threads, _TABLE_SIZE, *slots.shape[1:]), slots.dtype)


def rows_between_merges(n_steps: int, n_threads: int) -> int:
    """Few at first, while the weights still move fast."""
    return n_threads * min(max(n_steps // (8 * n_threads), _FEWEST_ROWS), _MOST_ROWS)
