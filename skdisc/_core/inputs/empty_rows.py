"""Rows in which X and y are all missing, as spreadsheets leave them at the end of a file."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skdisc._core.csr import wrap_arrays
from skdisc._core.inputs.dense_input import as_array
from skdisc._core.inputs.libraries import (
    as_frame,
)
from skdisc._core.inputs.matrix import carried_layout
from skdisc._core.inputs.row_arrays import EXACT_FLOATS, blank_cells, exact_array
from skdisc._core.inputs.row_index import check_row_order
from skdisc._core.inputs.series import series_array
from skdisc._core.inputs.take import checked_csr, take_rows, with_fields_of

# A model sees only the encoded rows, so their matrix says which of them were empty.
_EMPTY_ATTRIBUTE = "_skdisc_empty_rows"


def rows_to_fit(X: Any, y: Any, y_name: str = "y", **others: Any) -> tuple[Any, ...]:
    """X, y and each other argument with a value per row, in one order and without the empty rows.

    Whatever is malformed is passed on as it is, for its own reader to refuse.
    """
    check_row_order(X, **{y_name: y}, **others)
    if (empty := find_empty_rows(X, y)) is None:
        return X, y, *others.values()
    kept = np.flatnonzero(~empty)
    X, y, *rest = (
        take_rows(values, kept) if _n_rows(values) == len(empty) else values
        for values in (X, y, *others.values())
    )
    return X, _as_before_the_gaps(y), *rest


def find_empty_rows(X: Any, y: Any) -> np.ndarray | None:
    """A mask of the empty rows, or None if there are none."""
    if y is None or not _n_rows(y) or _n_rows(y) != _n_rows(X) or sparse.issparse(y):
        return None
    if carried_layout(X) is not None and not hasattr(X, _EMPTY_ATTRIBUTE):
        return None
    try:
        labels = np.array(y, object) if isinstance(y, list | tuple) else as_array(y, "y")
    except (TypeError, ValueError):  # an encoder takes any y
        return None
    if labels.dtype.kind in "biu" or not (blank := blank_cells(labels)).any():
        return None
    empty: Any = blank.reshape(len(labels), -1).all(axis=1)
    rows = np.flatnonzero(empty)
    empty[rows] = _are_blank(X, rows)
    return empty if empty.any() else None


def with_empty_rows(encoded: Any, empty: np.ndarray | None) -> Any:
    """The CSR matrix of the other rows, with the empty ones put back and marked as such."""
    if empty is None:
        return encoded
    indptr = encoded.indptr[np.r_[0, np.cumsum(~empty)]]
    shape = len(empty), encoded.shape[1]
    matrix = wrap_arrays(type(encoded), encoded.data, encoded.indices, indptr, shape)
    setattr(matrix, _EMPTY_ATTRIBUTE, empty)
    return with_fields_of(encoded, matrix)


def _n_rows(values: Any) -> int | None:
    if shape := getattr(values, "shape", None):
        return shape[0]
    is_sized = np.iterable(values) and hasattr(values, "__len__")
    return len(values) if is_sized and not isinstance(values, str | bytes | Mapping) else None


def _are_blank(X: Any, rows: np.ndarray) -> np.ndarray:
    if hasattr(X, _EMPTY_ATTRIBUTE):
        return getattr(X, _EMPTY_ATTRIBUTE)[rows]
    if sparse.issparse(X):
        part = checked_csr(X)[rows]
        return np.ravel((part != part).sum(axis=1)) == X.shape[1]
    if isinstance(X, list | tuple):
        return np.array([_is_blank_row(X[row]) for row in rows.tolist()], bool)
    blank = np.ones(len(rows), bool)
    for column in _columns(take_rows(X, rows)):
        blank &= blank_cells(column).all(axis=tuple(range(1, column.ndim)))
        if not blank.any():
            break
    return blank


def _is_blank_row(row: Any) -> bool:
    cells = row.values() if isinstance(row, Mapping) else row
    return np.iterable(cells) and bool(blank_cells(np.fromiter(cells, object)).all())


def _columns(X: Any) -> Iterator[np.ndarray]:
    """Those of a plain array come as one block."""
    if (frame := as_frame(X)) is not None:
        yield from (series_array(column.to_native()) for column in frame.iter_columns())
    elif names := getattr(X.dtype, "names", None) if isinstance(X, np.ndarray) else None:
        yield from (as_array(X[name], "X") for name in names)
    else:
        yield as_array(X, "X")


def _as_before_the_gaps(y: Any) -> Any:
    """NumPy and pandas turn whole numbers into floats to hold a missing one."""
    if not isinstance(getattr(y, "dtype", None), np.dtype):
        return y
    if (values := exact_array(y, "y")).dtype != np.float64:
        return y
    is_whole = (np.abs(values) < EXACT_FLOATS).all() and (values == np.round(values)).all()
    return y.astype(np.int64) if is_whole else y
