"""Refuses a stream that is sorted by y, from which gradient steps would learn only the last rows.

Rows are shuffled within a batch, so only the order of the batches matters. Drift changes how often
a value occurs. Sorting goes further: it gives long runs of batches with one value, or batches that
have none in common with the one before.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdisc._fitting.chunks import Chunk

_MIN_SURPRISE = 20  # other values that a run would hold if shuffled; chance gives none in e**-20
_MIN_ROWS_APART = 10  # in each of two batches, whose ranges chance parts once in 90,000 times
_MIN_MIXING = 1 / 3  # of that of shuffled rows; a rate that jumps from 2% to 50% keeps 0.7
_MIN_MINORITY = 100  # rows outside the commonest class, to measure the mixing by


@dataclass(slots=True)
class _Run:
    """Neighbouring batches whose rows all have one value."""

    value: Any
    n_rows: int


class LabelOrder:
    """Takes note of each batch's checked y, in the stream's order."""

    def __init__(self, has_classes: bool) -> None:
        self.has_classes = has_classes
        self.n_rows = self.n_apart = 0
        self.runs: list[_Run] = []
        self.previous: np.ndarray = np.empty(0)  # the last batch's classes, or its range
        self.n_previous = 0
        self.class_counts: Counter[Any] = Counter()
        self.n_paired = 0
        self.n_unlike = 0.0  # rows whose class differs from a random other's in their batch

    def add(self, chunk: Chunk) -> None:
        y = _labels(chunk)
        if self.has_classes:
            values = self._count_classes(y)
        else:
            y = y.astype(np.float64, copy=False)
            values = np.unique([y.min(), y.max()])
        if len(values) > 1:
            if min(len(y), self.n_previous) >= _MIN_ROWS_APART and self._is_apart(values):
                self.n_apart += len(y)
        elif np.array_equal(values, self.previous):
            self.runs[-1].n_rows += len(y)
        else:
            if self.runs and self.runs[-1].n_rows < _MIN_SURPRISE:
                self.runs.pop()  # it cannot count, and would only take memory
            self.runs.append(_Run(values.tolist()[0], len(y)))
        self.previous, self.n_previous = values, len(y)
        self.n_rows += len(y)

    def check(self, sample: Chunk) -> None:
        """`sample` is a uniform one of all the rows."""
        if self.has_classes:
            counts, total = self.class_counts, self.n_rows
        else:
            counts = Counter(_labels(sample).astype(np.float64).tolist())
            total = counts.total()
        n_sorted = self.n_apart + sum(
            run.n_rows
            for run in self.runs
            if run.n_rows * (1 - counts[run.value] / total) >= _MIN_SURPRISE
        )
        if 2 * n_sorted >= self.n_rows or self._hardly_mixes():
            raise ValueError(
                f"The batches are sorted or grouped by {'label' if self.has_classes else 'y'}, and "
                "in this order the model would learn mostly from the last ones. Shuffle the rows "
                "across the batches, or put them in order of time. fit and skdisc.dask.fit take "
                "rows in any order."
            )

    def _count_classes(self, y: np.ndarray) -> np.ndarray:
        classes, counts = np.unique(y, return_counts=True)
        self.class_counts.update(dict(zip(classes.tolist(), counts.tolist(), strict=True)))
        if len(y) > 1:
            self.n_paired += len(y)
            self.n_unlike += float(counts @ (len(y) - counts)) / (len(y) - 1)
        return classes

    def _is_apart(self, values: np.ndarray) -> bool:
        """Whether they share at most the value at which the last batch ended."""
        if len(self.previous) < 2:
            return False
        if not self.has_classes:
            return bool(values[0] >= self.previous[1] or values[1] <= self.previous[0])
        # Among very many classes, batches of mostly single rows differ by chance.
        repeats = self.n_previous >= _MIN_ROWS_APART * len(self.previous)
        return repeats and len(set(values.tolist()) & set(self.previous.tolist())) <= 1

    def _hardly_mixes(self) -> bool:
        """Whether the classes are nearly sorted, by the Gini impurity within the batches."""
        counts = np.array(list(self.class_counts.values()))
        if not self.has_classes or self.n_paired - counts.max() < _MIN_MINORITY:
            return False
        impurity = 1 - float(np.square(counts / self.n_rows).sum())
        return self.n_unlike / self.n_paired < _MIN_MIXING * impurity


def _labels(chunk: Chunk) -> np.ndarray:
    assert chunk.y is not None
    return chunk.y if chunk.weights is None else chunk.y[chunk.weighted_rows()]
