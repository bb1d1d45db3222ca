"""Finds the copies of rows, as from a double export or a bootstrap sample.

Rows may also coincide by chance, if their columns have few values or follow from one another. So
only rows that chance would hardly repeat can be copies, and only if they repeat far more often than
they just miss each other.
"""

from dataclasses import replace

import numpy as np

from skdisc._additive.task import Examples
from skdisc._core.entries import Entries

_MIN_SHARE = 0.005  # of the rows; fewer copies mislead no search
_MAX_EXPECTED = 0.1  # chance twins of a row whose twins are copies; more merges independent rows
_MIN_EXCESS = 4.0  # of the twins over those of chance; lower merges more independent rows
_MIN_DISTINCT = 20  # rows, whose counts then share no divisor by chance
_MAX_COLUMNS, _MAX_LEFT_OUT = 256, 12  # that measure chance: time against wide tables of flags
_CORRELATED_ROWS = 4096
# If two rows share their y this often, two with equal columns are taken to share it that often.
# Lower merges the rows of clusters, and higher misses copies in narrow tables.
_FEW_VALUES, _PREDICTED = 0.05, 0.85


def without_copies(examples: Examples) -> Examples:
    """Each original with the weight of all its copies."""
    if examples.copies is None:
        return examples
    _, firsts, numbers = np.unique(examples.copies, return_index=True, return_inverse=True)
    originals = examples.take(firsts)
    weights = None if examples.weights is None else examples.weights / examples.weights.max()
    return replace(originals, weights=np.bincount(numbers, weights).astype(float))


def copy_numbers(examples: Examples) -> np.ndarray | None:
    """The number of each row's original, in their order. None if there are no copies.

    Frequencies say themselves how many observations there are.
    """
    if examples.frequencies is not None:
        return None
    target = _mixed(_bits(examples.y))
    offsets = () if examples.offsets is None else examples.offsets.T
    for values in (*offsets, *(() if examples.weights is None else [examples.weights])):
        target = _mixed(target + _bits(values))
    keys = target.copy()
    for number, entries in enumerate(examples.entries):
        keys += _hashes(entries, number)
    ordered = np.sort(keys)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) <= _MIN_SHARE * len(keys):
        return None

    _, firsts, distinct, counts = np.unique(keys, True, True, True)
    columns = [(number, own.take(firsts)) for number, own in enumerate(examples.entries)]
    is_copied = _are_copied(columns, target[firsts], keys[firsts], counts)
    divisor = np.gcd.reduce(counts) if len(counts) >= _MIN_DISTINCT and np.ptp(counts) else 1
    sizes = np.where(is_copied, counts, divisor)  # equal counts are a designed experiment's
    if sizes.max() == 1:
        return None
    order = np.argsort(distinct, kind="stable")
    ranks = np.arange(len(keys)) - (np.cumsum(counts) - counts).repeat(counts)
    originals = np.empty(len(keys), np.intp)
    originals[order] = order[np.arange(len(keys)) - ranks % sizes.repeat(counts)]
    return np.unique(originals, return_inverse=True)[1]


def _are_copied(
    columns: list[tuple[int, Entries]], target: np.ndarray, keys: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Of the distinct rows."""
    parts = [_hashes(own, number) for number, own in columns[:_MAX_COLUMNS]]
    shares = [_shares(part, counts) for part in parts]
    expected = np.full(len(keys), float(len(keys)))
    for share, freedom in zip(shares, _freedoms(columns[:_MAX_COLUMNS]), strict=True):
        expected *= np.minimum(share / freedom, 1)
    target_shares = _shares(target, counts)
    if len(np.unique(keys - target)) < 0.97 * len(keys):  # or else y may follow from the columns
        expected *= _shares(target, np.ones(len(keys))) - 1 / len(keys)
    is_rare = expected < _MAX_EXPECTED
    own = counts[is_rare]
    twins, by_chance = own @ (own - 1) / 2, expected[is_rare].sum() / 2

    # Rows that differ in just one column show how many would agree in that one too.
    varied = np.argsort([share.mean() for share in shares])[:_MAX_LEFT_OUT]
    same_y = float(target_shares.mean())
    if same_y > _FEW_VALUES:  # the columns may well predict it
        same_y = max(same_y, _PREDICTED)
    for part, agreement in [(target, same_y), *((parts[at], shares[at].mean()) for at in varied)]:
        if agreement < 0.999 and twins:
            near = np.unique((keys - part)[is_rare], return_inverse=True)[1]
            misses = (np.square(np.bincount(near, own)).sum() - own @ own) / 2
            by_chance = max(by_chance, misses * agreement / (1 - agreement))
    return is_rare & (twins > _MIN_EXCESS * (by_chance + 1))


def _shares(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The share of all the rows that has each one's value."""
    numbers = np.unique(values, return_inverse=True)[1]
    return np.bincount(numbers, counts / counts.sum())[numbers]


def _freedoms(columns: list[tuple[int, Entries]]) -> np.ndarray:
    """The share of each column's spread that the earlier ones leave."""
    values = np.array([_ranks(own)[:_CORRELATED_ROWS] for _, own in columns], float)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-300
    return np.linalg.cholesky(values @ values.T + 1e-9 * np.eye(len(values))).diagonal()


def _ranks(entries: Entries) -> np.ndarray:
    if entries.starts is None:
        return entries.positions
    sums = np.bincount(entries.rows(), entries.values, len(entries.starts) - 1)
    return np.unique(sums, return_inverse=True)[1]


def _hashes(entries: Entries, number: int) -> np.ndarray:
    """Of each row's entries in the field with this number."""
    salt = np.uint64((number + 1) << 32)
    if entries.starts is None or entries.values is None:
        table = np.arange(int(entries.positions.max(initial=0)) + 2, dtype=np.uint64)
        return _mixed(table + salt)[entries.positions]
    each = _mixed(_mixed(entries.positions.astype(np.uint64) + salt) + _bits(entries.values))
    return np.diff(np.r_[np.uint64(0), np.cumsum(each)][entries.starts])


def _bits(values: np.ndarray) -> np.ndarray:
    return (values.astype(np.float64) + 0.0).view(np.uint64)


def _mixed(keys: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
