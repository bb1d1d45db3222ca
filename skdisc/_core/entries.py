"""Encoded rows, kept field by field."""

from typing import NamedTuple

import numpy as np

from skdisc._core.inputs.ids import join_ranges


class Entries(NamedTuple):
    """A field's entries: a position per row (-1 for none) or, given `starts`, bags with values."""

    positions: np.ndarray
    starts: np.ndarray | None = None
    values: np.ndarray | None = None

    def lengths(self) -> np.ndarray:
        return self.positions >= 0 if self.starts is None else np.diff(self.starts)

    def rows(self) -> np.ndarray:
        """The row of each entry of the bags."""
        assert self.starts is not None
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), self.lengths())

    def totals(self, weights: np.ndarray, width: int) -> np.ndarray:
        """The summed weight of the rows at each position."""
        if self.starts is None:
            return np.bincount(self.positions + 1, weights, width + 1)[1:]
        return np.bincount(self.positions, weights[self.rows()], width)

    def joined(self, other: "Entries") -> "Entries":
        """These rows, and then the other's."""
        positions = np.r_[self.positions, other.positions]
        if self.starts is None or other.starts is None:
            return Entries(positions)
        starts = np.r_[self.starts, self.starts[-1] + other.starts[1:]]
        return Entries(positions, starts, np.r_[self.values, other.values])

    def take(self, rows: np.ndarray) -> "Entries":
        if self.starts is None or self.values is None:
            return Entries(self.positions[rows])
        lengths = np.diff(self.starts)[rows]
        starts = np.r_[0, np.cumsum(lengths)].astype(np.int64)
        at = join_ranges(self.starts[rows], lengths)
        return Entries(self.positions[at], starts, self.values[at])
