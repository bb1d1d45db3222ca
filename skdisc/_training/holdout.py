"""Chooses the rows to hold out, for every model's validation and cross-validation."""

from typing import NamedTuple

import numpy as np

_MAX_OBSERVATIONS = 2.0**53  # in a row; more would not fit a multinomial draw


class Folds(NamedTuple):
    """Held-out pieces of rows. Only under frequency weights can a row have several, or a part."""

    rows: np.ndarray  # sorted
    shares: np.ndarray  # of the row's weight
    numbers: np.ndarray  # of the folds, from 0; none is empty

    @property
    def n_folds(self) -> int:
        return int(self.numbers.max(initial=-1)) + 1

    def row_shares(self, n_rows: int, pieces: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How much of each row lies in these pieces."""
        shares = np.bincount(self.rows[pieces], self.shares[pieces], n_rows)
        return np.where(shares > 1 - 1e-9, 1, shares)


def draw_folds(
    y: np.ndarray,
    share: float,
    n_folds: int,
    rng: np.random.Generator,
    *,
    has_classes: bool,
    groups: np.ndarray | None = None,
    frequencies: np.ndarray | None = None,
) -> Folds:
    """Hold out about this share of the rows, in up to `n_folds` folds of like size.

    It draws whole groups, or else single observations, or else rows, stratified by class. Unless
    the share is 1, every class keeps a row to be learnt from. Too few rows or groups give no folds.
    """
    if groups is not None:
        numbers = _folds_of_groups(np.bincount(groups), share, n_folds, rng)[groups]
        rows = np.flatnonzero(numbers >= 0)
        shares, numbers = np.ones(len(rows)), numbers[rows]
    elif frequencies is not None and frequencies.max() > 1:
        counts = np.minimum(np.ceil(frequencies), _MAX_OBSERVATIONS).astype(np.int64)
        drawn = rng.multinomial(counts, [*[share / n_folds] * n_folds, 1 - share])[:, :-1]
        rows, numbers = drawn.nonzero()
        shares = drawn[rows, numbers] / counts[rows]
    else:
        rows, numbers = _folds_of_rows(y, has_classes, share, n_folds, rng)
        shares = np.ones(len(rows))
    if has_classes and share < 1:
        labels, totals = y[rows].astype(np.intp), np.bincount(y.astype(np.intp))
        is_spent = np.bincount(labels, shares, len(totals)) > totals - 1e-9
        units = rows if groups is None else groups[rows]
        kept = ~np.isin(units, units[is_spent[labels]])
        rows, shares, numbers = rows[kept], shares[kept], numbers[kept]
    return Folds(rows, shares, np.cumsum(np.bincount(numbers) > 0)[numbers] - 1)


def _folds_of_rows(
    y: np.ndarray, has_classes: bool, share: float, n_folds: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One row from each run of neighbours, which needs no shuffle of them all."""
    n_held = min(max(round(share * len(y)), 1), len(y) - (share < 1))
    edges = np.arange(n_held + 1) * len(y) // max(n_held, 1)
    rows = rng.integers(edges[:-1], edges[1:])
    if has_classes:  # small integers get a radix sort
        rows = np.argsort(y.astype(np.min_scalar_type(int(y.max()))), kind="stable")[rows]
    rounds = np.tile(np.arange(n_folds), (n_held // n_folds + 1, 1))
    order = np.argsort(rows, kind="stable")
    return rows[order], rng.permuted(rounds, axis=1).ravel()[order]


def _folds_of_groups(
    sizes: np.ndarray, share: float, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each group's fold, or -1. One far larger than the share would starve the training."""
    present = np.flatnonzero(sizes)
    max_size = max(min(2 * share, 0.5) * sizes.sum(), sizes[present].min())
    order = rng.permutation(present[sizes[present] <= max_size])
    n_held = np.searchsorted(np.cumsum(sizes[order]), share * sizes.sum()) + 1
    must_leave_one = share < 1 or len(present) == 1
    held = order[: min(n_held, len(present) - must_leave_one)]
    numbers = np.full(len(sizes), -1)
    numbers[held] = np.arange(len(held)) % n_folds
    return numbers
