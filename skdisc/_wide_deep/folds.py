"""The rows that a wide-and-deep fit holds out, and which network holds out which."""

from dataclasses import dataclass, replace

import numpy as np

from skdisc._additive.rows.weights import observations
from skdisc._additive.task import Examples

# One row in this many judges the blend. More rows weigh the parts better, but teach them less.
_PERIODS = 4, 20  # the second for the largest tables
_ENOUGH_ROWS = 30_000  # held out; every checkpoint of a network is scored on half as many
_MIN_OBSERVATIONS = 16  # held out; fewer cannot tell a good network from a bad one


@dataclass(frozen=True)
class Folds:
    """Held-out pieces of rows. Under frequency weights a row may have one in each fold.

    Each network holds out half of the folds, so that the ensemble trains on every row, and yet a
    piece is scored by an average of networks, as a new row will be.
    """

    rows: np.ndarray  # sorted
    shares: np.ndarray  # of the row's weight
    numbers: np.ndarray  # of the folds, from 0
    n_folds: int

    def held_by(self, network: int) -> np.ndarray:
        """Which pieces the network with this number leaves out."""
        return (self.numbers - network) % self.n_folds < (self.n_folds + 1) // 2

    def row_shares(self, n_rows: int, pieces: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How much of each row lies in these pieces."""
        shares = np.bincount(self.rows[pieces], self.shares[pieces], n_rows)
        return np.where(shares > 1 - 1e-9, 1, shares)


def draw_folds(
    examples: Examples, has_classes: bool, max_folds: int, rng: np.random.Generator
) -> Folds | None:
    """Whole groups, or else single observations, or else rows. None if there are too few."""
    n_rows = len(examples.y)
    period = int(np.clip(n_rows // _ENOUGH_ROWS, *_PERIODS))
    counts = np.ones(n_rows) if examples.frequencies is None else observations(examples.frequencies)
    groups = examples.groups
    if groups is None and counts.max() > 1:
        chances = [*[1 / (period * max_folds)] * max_folds, 1 - 1 / period]
        drawn = rng.multinomial(counts.astype(np.int64), chances)[:, :-1]
        rows, numbers = drawn.nonzero()
        shares = drawn[rows, numbers] / counts[rows]
    else:
        groups = np.arange(n_rows) if groups is None else groups
        dealt = _deal(examples.y, groups, period, max_folds, rng)[groups]
        rows = np.flatnonzero(dealt >= 0)
        shares, numbers = np.ones(len(rows)), dealt[rows]
    kept = np.ones(len(rows), bool)
    if has_classes:  # a class needs a row to be learnt from
        labels = examples.y.astype(np.intp)
        totals = np.bincount(labels)
        is_spent = np.bincount(labels[rows], shares, len(totals)) > totals - 1e-9
        units = rows if groups is None else groups[rows]
        kept = ~np.isin(units, units[is_spent[labels[rows]]])
    rows, shares = rows[kept], shares[kept]
    if (shares * counts[rows]).sum() < _MIN_OBSERVATIONS:
        return None
    distinct, numbers = np.unique(numbers[kept], return_inverse=True)
    return Folds(rows, shares, numbers, len(distinct))


def _deal(
    y: np.ndarray, groups: np.ndarray, period: int, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each group's fold, or -1. One is drawn from each run of groups in the order of y."""
    sizes = np.bincount(groups)
    order = rng.permutation(np.flatnonzero(2 * sizes <= len(y)))
    ranks = np.unique(y, return_inverse=True)[1]  # whose sums no rounding can reorder
    means = np.bincount(groups, ranks) / sizes
    order = order[np.argsort(means[order], kind="stable")]
    folds = np.full(len(sizes), -1)
    if len(order):
        edges = np.linspace(0, len(order), max(len(order) // period, 1) + 1).astype(np.intp)
        folds[order[rng.integers(edges[:-1], edges[1:])]] = np.arange(len(edges) - 1) % n_folds
    return folds


def reweighted(examples: Examples, shares: np.ndarray) -> Examples:
    """With only this share of each row's weight."""
    weights = shares if examples.weights is None else examples.weights * shares
    frequencies = None if examples.frequencies is None else examples.frequencies * shares
    return replace(examples, weights=weights, frequencies=frequencies)


def part_of(examples: Examples, rows: np.ndarray, shares: np.ndarray) -> Examples:
    """These shares of these rows, which may repeat."""
    arrays = examples.y, examples.weights, examples.frequencies, examples.offsets, examples.groups
    y, weights, frequencies, offsets, groups = (a if a is None else a[rows] for a in arrays)
    assert y is not None
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
    entries = [field.take(rows) for field in examples.entries]
    part = Examples(entries, y, weights, frequencies, offsets, groups)
    return part if (shares == 1).all() else reweighted(part, shares)
