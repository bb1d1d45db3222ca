"""Training rows as lists of positions in one matrix, so that splits and shuffles copy nothing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdisc._core.csr import Csr, take_rows
from skdisc._core.inputs.row_arrays import exact_array, missing_cells
from skdisc._training.holdout import draw_folds

_PART_ROWS = 1 << 15
_PART_ENTRIES = 1 << 24


@dataclass(slots=True)
class Batch:
    """Checked examples. Only those listed in `rows` count, and in that order."""

    X: Csr
    y: np.ndarray  # float64 values, or float32 class numbers
    weights: np.ndarray | None
    offsets: np.ndarray | None  # rows x outputs
    rows: np.ndarray  # int64; leaves out the rows of weight zero
    frequencies: np.ndarray | None = None  # the observations that each row stands for, if not 1
    _longest: int = -1

    def longest_row(self) -> int:
        """The most entries in any row of X."""
        if self._longest < 0:
            starts = range(0, self.X.shape[0], _PART_ROWS)
            parts = (self.X.indptr[start : start + _PART_ROWS + 1] for start in starts)
            self._longest = max(int(np.diff(part).max()) for part in parts)
        return self._longest

    def with_rows(self, rows: np.ndarray) -> "Batch":
        return Batch(
            self.X, self.y, self.weights, self.offsets, rows, self.frequencies, self._longest
        )

    def compacted(self) -> "Batch":
        """A copy that holds only the listed rows."""
        weights, offsets, frequencies = (
            None if values is None else values[self.rows]
            for values in (self.weights, self.offsets, self.frequencies)
        )
        X, rows = take_rows(self.X, self.rows), np.arange(len(self.rows), dtype=np.int64)
        return Batch(X, self.y[self.rows], weights, offsets, rows, frequencies)

    def split(self, shares: np.ndarray) -> tuple["Batch", "Batch"]:
        """What is left without these shares of the listed rows, and the shares themselves."""
        left, taken = self.with_rows(self.rows[shares < 1]), self.with_rows(self.rows[shares > 0])
        if self.weights is None or self.frequencies is None:  # then the shares are 0 or 1
            return left, taken
        by_row = np.bincount(self.rows, shares, self.X.shape[0])
        left, taken = (
            replace(part, weights=self.weights * factors, frequencies=self.frequencies * factors)
            for part, factors in ((left, 1 - by_row), (taken, by_row))
        )
        return left, taken

    def rejoin(self, held: "Batch") -> None:
        """Take back the rows that `hold_out` moved."""
        listed = np.zeros(self.X.shape[0], bool)
        listed[self.rows] = listed[held.rows] = True
        self.rows = np.empty(0, np.int64)  # frees the old list first
        self.rows = np.flatnonzero(listed).astype(np.int64, copy=False)

    def parts(self, max_rows: int = _PART_ROWS) -> Iterator["Batch"]:
        """Pieces that keep temporary arrays small and let Ctrl-C through between them."""
        size = max(1, min(max_rows, _PART_ENTRIES * self.X.shape[0] // max(1, self.X.nnz)))
        for start in range(0, len(self.rows), size):
            yield self.with_rows(self.rows[start : start + size])

    def row_weights(self) -> np.ndarray | None:
        return None if self.weights is None else self.weights[self.rows]

    def total_weight(self) -> float:
        if self.weights is None:
            return float(len(self.rows))
        return float(sum(self.weights[part.rows].sum() for part in self.parts()))

    def n_observations(self) -> float:
        if self.frequencies is None:
            return float(len(self.rows))
        return float(sum(self.frequencies[part.rows].sum() for part in self.parts()))

    def effective_rows(self) -> float:
        """How many observations of equal weight would give as steady a mean (Kish, 1965)."""
        weights, n_rows = self.weights, len(self.rows)
        if weights is None or self.frequencies is not None:
            return self.n_observations()
        usual = self.total_weight() / n_rows
        return n_rows / self.mean(lambda part: weights[part.rows] / usual)

    def mean(self, values_of: Callable[["Batch"], np.ndarray]) -> float:
        """The weighted mean of one value per row."""
        total, weight = 0.0, self.total_weight()
        for part in self.parts():
            weights = part.row_weights()
            values = values_of(part).astype(np.float64, copy=False)
            total += float(
                values.sum() / weight if weights is None else (values * (weights / weight)).sum()
            )
        return total

    def class_shares(self, n_classes: int) -> np.ndarray:
        totals = np.zeros(n_classes)
        for part in self.parts():
            totals += np.bincount(self.y[part.rows].astype(np.intp), part.row_weights(), n_classes)
        return totals / totals.sum()


def make_batch(
    X: Csr, y: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray | None
) -> Batch:
    rows = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
    return Batch(X, y, weights, offsets, rows.astype(np.int64, copy=False))


def check_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Each row's group, numbered from 0 in sorted order. The missing ones are one group."""
    values = exact_array(groups, "groups")
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have one value per row, shape ({n_rows},); got shape {values.shape}."
        )
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    present = ~missing_cells(values)
    cells = values[present].tolist()
    distinct = list(dict.fromkeys(cells))
    with suppress(TypeError):  # objects need not be comparable
        distinct = sorted(distinct)
    numbers = {value: number for number, value in enumerate(distinct)}
    result = np.full(n_rows, len(numbers))
    result[present] = [numbers[cell] for cell in cells]
    return result


def hold_out(
    batch: Batch, fraction: float, groups: np.ndarray | None, n_classes: int, seed: int
) -> Batch | None:
    """Move a share of the rows to a new batch: whole groups, or else that share of each class.

    Returns None, and moves nothing, if there are too few rows or groups.
    """
    y, groups = batch.y[batch.rows], None if groups is None else groups[batch.rows]
    rng = np.random.default_rng(seed)
    places = draw_folds(y, fraction, 1, rng, has_classes=n_classes > 0, groups=groups).rows
    held, batch.rows = batch.rows[places], np.delete(batch.rows, places)
    return batch.with_rows(held) if len(held) else None
