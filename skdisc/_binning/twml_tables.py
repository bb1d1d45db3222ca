"""Reads the tables of twml's PercentileDiscretizer layer."""

from typing import Any

import numpy as np

from skdisc._binning.given.given_edges import round_to_float32, search_edges
from skdisc._core.inputs.ids import read_ids


def read_twml_tables(
    hash_keys: Any, hash_values: Any, bin_ids: Any, bin_values: Any, feature_offsets: Any
) -> tuple[np.ndarray, ...]:
    """The sorted columns, their bins' offsets, and four arrays with an item for each bin.

    Those are its lower edge for float64 input and for float32, its id and its listed value.
    """
    listed = np.asarray(bin_values, dtype=np.float64)
    if listed.ndim != 1 or np.isnan(listed).any():
        raise ValueError("bin_values must be a flat list of numbers without NaN.")
    ids = read_ids("bin_ids", bin_ids, len(listed)).astype(np.int64)
    starts = read_ids("feature_offsets", feature_offsets, len(listed) + 1).astype(np.int64)
    features = read_ids("hash_values", hash_values, len(starts)).astype(np.int64)
    keys = read_ids("hash_keys", hash_keys, 2**63 - 1).astype(np.int64)
    if len(ids) != len(listed) or len(keys) != len(features):
        raise ValueError(
            "bin_ids must be as long as bin_values, and hash_keys as long as hash_values; got "
            f"{len(ids)} and {len(listed)}, {len(keys)} and {len(features)}."
        )
    order = np.argsort(keys)
    keys, features = keys[order], features[order]
    if (twice := keys[1:][np.diff(keys) == 0]).size:
        raise ValueError(f"hash_keys lists column {twice[0]} twice; keep one.")
    lengths = np.diff(starts, append=len(listed))
    if (bad := np.r_[np.flatnonzero(lengths < 0), features[lengths[features] == 0]]).size:
        raise ValueError(f"feature_offsets must increase, but position {bad[0]} has no bins.")

    sizes = lengths[features]
    slot = np.repeat(np.arange(len(keys)), sizes)
    position = np.arange(len(slot)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    source = starts[features][slot] + position
    values = listed[source]
    if (unsorted := source[(position > 0) & (values < listed[source - 1])]).size:
        raise ValueError(f"bin_values must be sorted within a feature; see position {unsorted[0]}.")
    starts, lasts = np.arange(len(slot)) - position, sizes[slot] - 1
    lower, lower_float32 = (
        _lower_edges(entries, starts, position, lasts)
        for entries in (values, round_to_float32(values))
    )
    reachable = ~np.isnan(lower)
    offsets = np.r_[0, np.cumsum(np.bincount(slot[reachable], minlength=len(keys)))]
    by_bin = (lower, lower_float32, ids[source], values)
    return keys, offsets, *(array[reachable] for array in by_bin)


def _lower_edges(
    entries: np.ndarray, starts: np.ndarray, position: np.ndarray, lasts: np.ndarray
) -> np.ndarray:
    """The least value that gets each position of its feature, or a later one; NaN if none does."""
    lower = search_edges(entries, goes_up=position <= _positions_of_ties(entries, starts, lasts))
    lower[position == 0] = -np.inf
    return lower


def _positions_of_ties(entries: np.ndarray, starts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """The position that twml gives a value equal to each entry.

    It tries the feature's first entry and then its last. Otherwise it bisects, and stops at the
    first interval that holds the value, both ends included (libtwml, `interpolation`).
    """
    found = np.where(entries == entries[starts], 0, lasts)
    pending = np.flatnonzero((entries > entries[starts]) & (entries < entries[starts + lasts]))
    left, right = np.zeros_like(pending), lasts[pending]
    while len(pending):
        found[pending] = middle = (left + right) // 2
        value, at = entries[pending], starts[pending] + middle
        below, above = value < entries[at], value > entries[at + 1]
        left, right = np.where(above, middle, left), np.where(below, middle, right)
        pending, left, right = (array[below | above] for array in (pending, left, right))
    return found
