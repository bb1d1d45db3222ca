"""Which weights each thread of a linear model trains privately; see sgd.pyx."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skdisc._core.memory import aligned_array
from skdisc._linear.state import SgdState
from skdisc._training.columns import Selection, seen_chunks
from skdisc._training.optimizers import Merge

_TABLE_SIZE = 4096  # small enough to be looked up in the first-level cache
_MIN_SHARE = 1 / 4096  # of the rows; threads seldom meet on a rarer column
_MIN_ROWS = 64  # per thread, between merges
# A model is copied whole if it is this small, and a thread makes this many visits per column.
_SMALL_BYTES, _VISITS_TO_COPY = 1 << 24, 4


class ThreadCopies(NamedTuple):
    common: np.ndarray | None  # the table of private columns (-1 for none); None if all are
    slots: np.ndarray  # threads x private columns x outputs x slots
    merge: Merge


class PrivateWeights:
    """Lives while the columns' counts stay the same."""

    def __init__(self, state: SgdState, touched: Selection, n_threads: int) -> None:
        self.state, self.touched, self.n_threads = state, touched, n_threads

    def rows_before_merge(self) -> int:
        """Few at first, while the weights still move fast."""
        return int(max(self.state.steps // 2, _MIN_ROWS * self.n_threads))

    def choose(self, n_entries: float) -> tuple[np.ndarray | None, np.ndarray]:
        """The table of private columns, None for all, and the threads' copies of their slots."""
        slots = self.state.slots
        often = n_entries >= _VISITS_TO_COPY * self.n_threads * len(slots)
        return (None, self._whole) if often and slots.nbytes <= _SMALL_BYTES else self._common

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._copies(len(self.state.slots))

    @cached_property
    def _common(self) -> tuple[np.ndarray, np.ndarray]:
        moments, min_count = self.state.moments, _MIN_SHARE * self.state.observed.rows
        chunks = seen_chunks(moments, self.touched)
        columns = np.concatenate([chunk[moments[chunk, 0] >= min_count] for chunk in chunks])
        columns = columns[np.argsort(-moments[columns, 0], kind="stable")]
        places, first = np.unique(columns % _TABLE_SIZE, return_index=True)
        table = np.full(_TABLE_SIZE, -1, np.int64)
        table[places] = columns[first]
        return table, self._copies(_TABLE_SIZE)

    def _copies(self, n_columns: int) -> np.ndarray:
        slots = self.state.slots
        return aligned_array((self.n_threads, n_columns, *slots.shape[1:]), slots.dtype)
