"""Reads the tables of twml's PercentileDiscretizer layer."""

from typing import Any

import numpy as np

from skdisc._core.ids import read_ids


def read_twml_tables(
    hash_keys: Any, hash_values: Any, bin_ids: Any, bin_values: Any, feature_offsets: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The sorted columns, their bins' offsets, and each bin's lower edge, id and listed value."""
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
    values, first = listed[source], listed[source - position]
    if (unsorted := source[(position > 0) & (values < listed[source - 1])]).size:
        raise ValueError(f"bin_values must be sorted within a feature; see position {unsorted[0]}.")
    # A value equal to the first entry stays at the first position, even if that entry repeats.
    lower = np.where(values == first, np.nextafter(first, np.inf), values)
    lower[position == 0] = -np.inf
    reachable = (position == 0) | (first < np.inf)
    offsets = np.r_[0, np.cumsum(np.bincount(slot[reachable], minlength=len(keys)))]
    return keys, offsets, lower[reachable], ids[source][reachable], values[reachable]
