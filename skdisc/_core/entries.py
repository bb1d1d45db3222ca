"""Encoded rows, kept field by field."""

from typing import NamedTuple

import numpy as np

from skdisc._core.ids import join_ranges


class Entries(NamedTuple):
    """A field's entries: a position per row (-1 for none) or, given `starts`, bags with values."""

    positions: np.ndarray
    starts: np.ndarray | None = None
    values: np.ndarray | None = None

    def lengths(self) -> np.ndarray:
        return self.positions >= 0 if self.starts is None else np.diff(self.starts)

    def take(self, rows: np.ndarray) -> "Entries":
        if self.starts is None or self.values is None:
            return Entries(self.positions[rows])
        lengths = np.diff(self.starts)[rows]
        starts = np.r_[0, np.cumsum(lengths)].astype(np.int64)
        at = join_ranges(self.starts[rows], lengths)
        return Entries(self.positions[at], starts, self.values[at])
