"""Checks ids, and the lengths that cut them into segments."""

from typing import Any

import numpy as np

from skdisc._core.csr import INDEX_TYPES
from skdisc._core.inputs.dense_input import as_array


def read_integers(name: str, values: Any) -> np.ndarray:
    """A flat array of integers; floats pass if they are whole and exact."""
    array = as_array(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be a flat list of integers; got shape {array.shape}.")
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "f":
        whole = (np.abs(array) <= 2**53) & (array == np.round(array))
    else:
        whole = np.array([_is_int64(value) for value in array.tolist()], dtype=bool)
    if not whole.all():
        at = int(whole.argmin())
        raise ValueError(
            f"{name} must hold 64-bit integers, but has {array[at : at + 1].tolist()[0]!r} at "
            f"position {at}."
        )
    return array.astype(np.int64)


def _is_int64(value: Any) -> bool:
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return whole and abs(int(value)) < 2**63


def check_range(name: str, ids: np.ndarray, stop: int) -> None:
    if len(ids) and not 0 <= ids.min() <= ids.max() < stop:
        at = int(((ids < 0) | (ids >= stop)).argmax())
        raise ValueError(
            f"{name} holds {ids[at]} at position {at}, which is out of range (0 to {stop - 1})."
        )


def read_ids(name: str, values: Any, stop: int) -> np.ndarray:
    """Contiguous int32 or int64 ids below `stop`. May be the caller's own array."""
    ids = read_integers(name, values)
    check_range(name, ids, stop)
    return as_indices(ids)


def as_indices(ids: np.ndarray) -> np.ndarray:
    return np.require(ids, ids.dtype if ids.dtype in INDEX_TYPES else np.int64, ["C", "A"])


def segment_starts(lengths: Any, total: int, of: str) -> np.ndarray:
    """The int64 `indptr` of segments that must cover the `total` entries of the argument `of`."""
    sizes = read_integers("lengths", lengths)
    if len(sizes) and sizes.min() < 0:
        raise ValueError(f"lengths[{sizes.argmin()}] is {sizes.min()}; it must not be negative.")
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:], dtype=np.int64)
    if starts[-1] != total or sizes.max(initial=0) > total:  # huge lengths could wrap around
        raise ValueError(f"lengths adds up to {sum(sizes.tolist())}, but {of} has {total} entries.")
    return starts


def join_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions in the ranges with these starts and lengths, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
