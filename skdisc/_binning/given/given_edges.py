"""Edges that the user gives, and the input that is compared with them."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from skdisc._core.csr import Csr
from skdisc._core.inputs.dense_input import as_array, as_floats, check_two_dimensional
from skdisc._core.inputs.libraries import (
    as_frame,
    labels_of,
)
from skdisc._core.inputs.matrix import Matrix, read_matrix

_MAX_EDGES = 2**31 - 2  # the search counts in int32

_MAX_LISTED = 2**18  # columns; an ONNX graph takes no more entries in a row


def check_is_list(name: str, given: Any) -> None:
    """An iterator is refused too: it would be empty the second time that it is read."""
    unfit = str | bytes | set | frozenset | dict | Iterator
    if not np.iterable(given) or isinstance(given, unfit):
        raise ValueError(f"{name} must be a sorted list of numbers; got {given!r:.80}.")


def check_edges(name: str, given: Any, first: int = 0) -> np.ndarray:
    """A sorted float64 copy. `first` is the position of `given` within the argument `name`."""
    check_is_list(name, given)
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "biuf":
        edges = np.array(as_array(given, name), np.float64)
    else:
        edges = np.array([_number(name, first + i, item) for i, item in enumerate(given)])
    if len(edges) > _MAX_EDGES:
        raise ValueError(f"{name} has {len(edges):,} entries; give at most {_MAX_EDGES:,}.")
    if np.isnan(edges).any():
        raise ValueError(f"{name}[{first + np.isnan(edges).argmax()}] is NaN; remove it.")
    falls = edges[1:] < edges[:-1]
    if falls.any():
        at = int(falls.argmax()) + 1
        raise ValueError(
            f"{name} must be sorted, but {name}[{first + at}] is {edges[at]}, below the "
            f"{edges[at - 1]} before it. Put them in increasing order."
        )
    return edges


def _number(name: str, position: int, item: Any) -> float:
    item = item.as_py() if hasattr(item, "as_py") else item
    try:
        if isinstance(item, Real) or type(item).__name__ == "Decimal":
            return float(item)
    except OverflowError:
        pass
    raise ValueError(f"{name}[{position}] must be a number that fits a float; got {item!r:.60}.")


def round_to_float32(edges: np.ndarray) -> np.ndarray:
    """Still float64. An edge beyond float32's range stays finite, so infinity stays beyond it."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = edges.astype(np.float32)
    return np.where(np.isinf(rounded), edges, rounded)


def search_edges(edges: np.ndarray, goes_up: np.ndarray | bool) -> np.ndarray:
    """The least value above each edge, or on it where a value on the edge `goes_up`.

    Counting those at or below a value gives its bucket. Nothing is above infinity, so that edge
    becomes NaN, which no value reaches.
    """
    with np.errstate(over="ignore", under="ignore"):
        above = np.where(edges == np.inf, np.nan, np.nextafter(edges, np.inf))
    return np.where(goes_up, edges, above)


def read_array_of_any_rank(X: Any) -> np.ndarray:
    """Floats of rank 2 or more, which may be the user's own array."""
    array = as_array(X, "X")
    if array.ndim < 2:
        check_two_dimensional(array, "X")
    return as_floats(array, "X")


def is_table(X: Any) -> bool:
    return sparse.issparse(X) or labels_of(X) is not None


def float32_columns(X: Any, matrix: Matrix) -> np.ndarray:
    """Whether each column of X came as float32; one flag unless its columns have labels."""
    if isinstance(X, np.ndarray) and X.dtype.names:
        return np.array([X.dtype[name].char in "ef" for name in X.dtype.names])
    frame = as_frame(X)
    if frame is None:
        values = matrix.values.data if isinstance(matrix.values, Csr) else matrix.values
        return np.array([values.dtype == np.float32])
    return np.array([str(dtype) in ("Float16", "Float32") for dtype in frame.schema.values()], bool)


def float32_inputs(X: Any, matrix: Matrix) -> tuple[int, ...]:
    """The numbers of those columns. A matrix that is too wide for any export lists none."""
    if matrix.shape[1] > _MAX_LISTED:
        return ()
    narrow = np.broadcast_to(float32_columns(X, matrix), matrix.shape[1])
    return tuple(np.flatnonzero(narrow).tolist())


def read_flattened(X: Any, n_jobs: int | None) -> Matrix:
    """Any input, with the axes after the first as one."""
    if not is_table(X):
        X = read_array_of_any_rank(X)
    if len(X.shape) > 2:
        X = X.reshape((X.shape[0], int(np.prod(X.shape[1:]))))
    return read_matrix(X, n_jobs)
