"""What a stream's first pass gathers: a uniform sample, and the weight of each class."""

import numpy as np

from skdisc._fitting.steps import count_rows, stack_rows, take_rows
from skdisc._fitting.stream_batches import Rows
from skdisc._training.targets import find_classes, number_labels

_SLACK = 1.25  # times the size, before the sample is cut back
_MOST_PARTS = 256


class Sample:
    """The rows with the smallest random keys, in the stream's order."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.generator = size, np.random.default_rng(seed)
        self.parts: list[tuple[np.ndarray, Rows]] = []
        self.largest_key = 1.0

    def add(self, rows: Rows) -> None:
        keys = self.generator.random(count_rows(rows.X))
        if rows.weights is not None:
            keys[rows.weights == 0] = np.inf
        self._lower_largest_key(keys[keys <= self.largest_key])
        if (keys <= self.largest_key).any():
            self.parts.append(self._thinned(keys, rows))
        n_rows = sum(len(keys) for keys, _ in self.parts)
        if n_rows > _SLACK * self.size or len(self.parts) > _MOST_PARTS:
            self.rows()

    def rows(self) -> Rows:
        """The sample so far."""
        self._lower_largest_key(np.concatenate([keys for keys, _ in self.parts]))
        for number in range(len(self.parts)):  # in place, so that each old part is freed
            self.parts[number] = self._thinned(*self.parts[number])
        keys = np.concatenate([keys for keys, _ in self.parts])
        rows = _stack([rows for own, rows in self.parts if len(own)])
        self.parts = [(keys, rows)]
        return rows

    def _lower_largest_key(self, keys: np.ndarray) -> None:
        if len(keys) > self.size:
            last = float(np.partition(keys, self.size - 1)[self.size - 1])
            self.largest_key = min(self.largest_key, last)

    def _thinned(self, keys: np.ndarray, rows: Rows) -> tuple[np.ndarray, Rows]:
        kept = np.flatnonzero(keys <= self.largest_key)
        y, weights = (None if values is None else values[kept] for values in rows[1:])
        return keys[kept], Rows(take_rows(rows.X, kept), y, weights)


def _stack(parts: list[Rows]) -> Rows:
    y = weights = None
    if parts[0].y is not None:
        y = stack_rows([part.y for part in parts])
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(count_rows(X)) if own is None else own for X, _, own in parts]
        )
    return Rows(stack_rows([part.X for part in parts]), y, weights)


class ClassTotals:
    """The classes, given or found, and the summed weight of each."""

    def __init__(self, classes: np.ndarray | None) -> None:
        self.classes, self.given = classes, classes is not None
        self.totals = np.zeros(0 if classes is None else len(classes))

    def add(self, rows: Rows) -> None:
        assert rows.y is not None
        if not self.given:
            self._admit(rows.y)
        assert self.classes is not None
        numbers = number_labels(rows.y, self.classes, "y").astype(np.intp)
        self.totals += np.bincount(numbers, rows.weights, len(self.classes))

    def _admit(self, labels: np.ndarray) -> None:
        known = self.classes
        pooled = labels if known is None else np.concatenate([known, labels])
        # So far there may be a single class, which `find_classes` refuses.
        try:
            alike = bool((pooled == pooled[0]).all())
        except TypeError:  # missing labels, which it names
            alike = False
        self.classes = pooled[:1].copy() if alike else find_classes(pooled, "y")
        totals = np.zeros(len(self.classes))
        if known is not None:
            totals[number_labels(known, self.classes, "y").astype(np.intp)] = self.totals
        self.totals = totals
