"""Finds clusters: rows that share the values of several continuous columns, as a day's weather.

Rows in one bin of a column agree in a second one for many reasons: it has few values, or is
correlated with the first. Those reasons also hold for rows in neighbouring bins of the first, and a
cluster does not. So each agreement is measured against that of such neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from skdisc._core.entries import Entries
from skdisc._core.layout import Layout

_MIN_BINS = 16  # of a continuous column; with fewer, its curve can hold their luck
_MAX_BIN_SHARE = 0.1  # a bin with more of the rows, such as that of zero, names no cluster
_MAX_SEEDS = 24  # columns that a search starts from: time against clusters in wide tables
_MAX_COLUMNS = 512  # likewise
_MAX_PAIRS = 20_000  # of rows in a comparison: time against finding many small clusters
_MIN_Z_SCORE = 6.0  # which chance gives to none of a wide table's pairs of columns
_MIN_EXCESS = 1.5  # times the neighbours' agreement; lower takes steep dependence for clusters
# The share of the excess that must remain once bins this near count as equal. Lower takes a column
# that is a function of another for a cluster, and higher misses clusters of correlated columns.
_MIN_APART, _NEAR = 0.5, 3
_MAX_CROWDED = 0.3  # the share of clusters with a neighbour; more lets chance make most of them
_MAX_TRIES = 3  # of the best pairs of columns, each of which costs some sorts of the rows
_MIN_CLUSTERED = 0.2  # of the rows; fewer cannot mislead a search much
_MAX_KEYS = 2**62
_N_BINS = 256


class Clusters(NamedTuple):
    fields: tuple[int, ...]  # whose positions name a cluster
    numbers: np.ndarray  # of each row's cluster


def find_clusters(layout: Layout, entries: list[Entries]) -> Clusters | None:
    """None if the rows seem independent."""
    columns, usual, widths = {}, {}, {}
    for n, own in enumerate(entries[:_MAX_COLUMNS]):
        if own.starts is None and own.positions.min() >= 0:
            columns[n], widths[n] = own.positions, len(layout.block(n))
            usual[n] = _usual_bins(columns[n], len(layout.bins(n)))
        elif own.values is not None and len(layout.block(n)) <= 2:  # a number without bins
            columns[n], widths[n] = _binned(own), _N_BINS
            usual[n] = _usual_bins(columns[n], _N_BINS)
    continuous = [n for n in columns if usual[n].sum() >= _MIN_BINS and len(usual[n]) < 2**15]
    if len(continuous) < 2:
        return None
    seeds = continuous[:: math.ceil(len(continuous) / _MAX_SEEDS)]
    table = np.empty((len(columns[seeds[0]]), len(continuous)), np.int16)
    for at, number in enumerate(continuous):
        table[:, at] = np.where(usual[number][columns[number]], columns[number], -1)
    pairs = [(*_best_partner(table, continuous.index(seed)), seed) for seed in seeds]
    for z_score, partner, seed in sorted(pairs, reverse=True)[:_MAX_TRIES]:
        if z_score >= _MIN_Z_SCORE:
            rows = np.flatnonzero((table[:, [partner, continuous.index(seed)]] >= 0).all(axis=1))
            if clusters := _clusters_of([seed, continuous[partner]], columns, widths, rows):
                return clusters
    return None


def _clusters_of(
    pair: list[int], columns: dict[int, np.ndarray], widths: dict[int, int], rows: np.ndarray
) -> Clusters | None:
    """If enough of these rows have twins, and those stand alone in place of lying in a crowd."""
    fields = _grown(pair, {n: own[rows] for n, own in columns.items()}, widths)
    shape = [widths[n] for n in fields]
    by_row = np.ravel_multi_index([columns[n] for n in fields], shape)
    keys, numbers, counts = np.unique(by_row, return_inverse=True, return_counts=True)
    twins = np.bincount(numbers[rows], minlength=len(keys)) * (counts > 1)
    if twins.sum() < _MIN_CLUSTERED * len(numbers):
        return None
    across, along = (math.prod(shape[fields.index(n) + 1 :]) for n in pair)
    crowded = max(
        twins @ np.isin(keys + across + step * along, keys) for step in range(-_NEAR, _NEAR + 1)
    )
    return Clusters(fields, numbers) if crowded < _MAX_CROWDED * twins.sum() else None


def _binned(entries: Entries) -> np.ndarray:
    values = np.bincount(entries.rows(), entries.values, len(entries.lengths()))
    distinct, ranks = np.unique(values, return_inverse=True)
    return (ranks * min(len(distinct), _N_BINS) // len(distinct)).astype(np.int16)


def _usual_bins(positions: np.ndarray, n_bins: int) -> np.ndarray:
    counts = np.bincount(positions)
    is_bin = np.arange(len(counts)) < n_bins
    return is_bin & (counts > 0) & (counts < _MAX_BIN_SHARE * len(positions))


def _pairs(keys: np.ndarray, distance: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, each with a random other one whose key is this much larger."""
    rng = np.random.default_rng(0)
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    places = np.arange(ordered.searchsorted(0), len(keys))
    places = places[:: 1 + len(places) // _MAX_PAIRS]
    wanted = ordered[places] + distance
    first, stop = ordered.searchsorted(wanted), ordered.searchsorted(wanted, side="right")
    sizes = stop - first - (distance == 0)
    others = first + (rng.random(len(places)) * sizes).astype(np.intp)
    others += (distance == 0) & (others >= places)
    return order[places[sizes > 0]], order[others[sizes > 0]]


def _best_partner(table: np.ndarray, seed: int) -> tuple[float, int]:
    """The column that agrees most clearly within the seed's bins, after the z score of that."""
    keys = table[:, seed].copy()
    (one, twin), (other, neighbour) = (
        [table[rows] for rows in _pairs(keys, distance)] for distance in (0, 1)
    )
    if not (len(one) and len(other)):
        return 0.0, seed
    hits = ((one == twin) & (one >= 0)).sum(axis=0)
    chance = (((other == neighbour) & (other >= 0)).sum(axis=0) + 1) * len(one) / len(other)
    z_scores = (hits - chance) / np.sqrt(2 * (hits + chance))  # a pair may be drawn from both ends
    z_scores[hits < _MIN_EXCESS * chance] = 0
    z_scores[seed] = 0
    for column in np.flatnonzero(z_scores >= _MIN_Z_SCORE):
        # A column that follows the seed, in all rows or in some, has the neighbours nearly agree.
        reach = max(_NEAR, 2 * int(table[:, column].max()) // int(keys.max()))
        within = _near_share(one[:, column], twin[:, column], reach)
        beside = _near_share(other[:, column], neighbour[:, column], reach)
        if (within - beside) * len(one) < _MIN_APART * (hits - chance)[column]:
            z_scores[column] = 0
    return float(z_scores.max()), int(z_scores.argmax())


def _near_share(bins: np.ndarray, others: np.ndarray, reach: int) -> float:
    return float(np.mean((np.abs(bins - others) <= reach) & (bins >= 0) & (others >= 0)))


def _grown(
    fields: list[int], columns: dict[int, np.ndarray], widths: dict[int, int]
) -> tuple[int, ...]:
    """Add the columns that the clusters share too, which tell apart those that met by chance.

    Those that tell most apart come first, as a key has room for only a few.
    """
    seed, rest = columns[fields[0]], columns[fields[1]].astype(np.int64)
    chances = {n: np.square(np.bincount(own) / len(own)).sum() for n, own in columns.items()}
    while True:
        keys = rest * (widths[fields[0]] + 1) + seed
        (one, twin), (other, neighbour) = _pairs(keys, 0), _pairs(keys, 1)
        counts = np.unique(keys, return_counts=True)
        purity = _purity(*counts)
        room = _MAX_KEYS // math.prod(widths[n] for n in fields)
        best, best_gain = None, 0.0
        for n, own in columns.items():
            if n in fields or widths[n] > room or chances[n] > 0.99 or not len(one):
                continue
            agreement = np.mean(own[one] == own[twin])
            by_chance = (np.sum(own[other] == own[neighbour]) + 20 * chances[n]) / (len(other) + 20)
            # Were it shared, only the pairs that met by chance could differ.
            expected = 1 - (1 - purity) * (1 - by_chance)
            is_shared = agreement - by_chance > 0.75 * (expected - by_chance)
            is_clear = (agreement - by_chance) ** 2 * len(one) > _MIN_Z_SCORE**2 * by_chance * (
                1 - by_chance
            )
            gain = 2 - agreement - chances[n]
            if is_shared and is_clear and gain > best_gain:
                best, best_gain = n, gain
        if best is None:
            return tuple(sorted(fields))
        fields = [*fields, best]
        rest = np.unique(rest * widths[best] + columns[best], return_inverse=True)[1]


def _purity(keys: np.ndarray, counts: np.ndarray) -> float:
    """The share of the pairs of rows with one key that is beyond those of neighbouring keys."""
    neighbours = (counts[1:] * counts[:-1]) @ (np.diff(keys) == 1)
    return max(1 - neighbours / (counts @ (counts - 1) + 1e-9), 0.0)
