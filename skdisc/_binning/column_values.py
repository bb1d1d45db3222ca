"""Regroups a matrix by column, for calibration."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdisc._binning import quantiles
from skdisc._core.csr import Csr, wrap_arrays
from skdisc._core.memory import reserving
from skdisc._core.threads import instruction_set


class ColumnValues(NamedTuple):
    """Column `columns[k]` has `values[bounds[k]:bounds[k + 1]]`. The arrays may be overwritten."""

    columns: np.ndarray
    bounds: np.ndarray
    values: np.ndarray
    weights: np.ndarray | None


def column_values(
    X: Csr | np.ndarray,
    columns: np.ndarray | None,
    weights: np.ndarray | None,
    zeros: str,
    n_threads: int,
) -> Iterator[ColumnValues]:
    """The values of the chosen columns that have any, in rows of positive weight.

    Each part is valid until the next is asked for.
    """
    if isinstance(X, Csr):
        part = _stored_values(X, columns, weights)
        yield _with_unstored_zeros(part, X.shape, columns, weights) if zeros == "value" else part
        return
    columns = np.arange(X.shape[1]) if columns is None else columns
    if weights is not None and not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    # Whole cache lines of a row-major table at a time, into one reused buffer.
    step = max(64 // X.itemsize, n_threads, 2**20 // len(X)) if weights is None else n_threads
    buffer = np.empty(min(step, len(columns)) * len(X), X.dtype)
    for first in range(0, len(columns), step):
        chosen = columns[first : first + step]
        values = buffer[: len(chosen) * len(X)]
        quantiles.copy_columns(X, chosen, values, instruction_set(), n_threads)
        repeated = None if weights is None else np.tile(weights, len(chosen))
        part = ColumnValues(chosen, np.arange(len(chosen) + 1) * len(X), values, repeated)
        yield _select(part, values != 0) if zeros == "absent" else part


def _select(part: ColumnValues, wanted: np.ndarray) -> ColumnValues:
    """Only the wanted values, and only the columns that then have any."""
    columns, bounds, values, weights = part
    lengths = np.add.reduceat(wanted, bounds[:-1], dtype=np.int64) if len(columns) else bounds[1:]
    return ColumnValues(
        columns[lengths > 0],
        np.r_[0, np.cumsum(lengths[lengths > 0])],
        values[wanted],
        None if weights is None else weights[wanted],
    )


def _stored_values(X: Csr, columns: np.ndarray | None, weights: np.ndarray | None) -> ColumnValues:
    indices, present = X.indices, None
    if X.shape[1] > X.nnz:  # transposing would cost the width
        present, indices = np.unique(indices, return_inverse=True)
    shape = (X.shape[0], X.shape[1] if present is None else max(len(present), 1))
    indices = indices.astype(X.indptr.dtype, copy=False)
    by_column = wrap_arrays(sparse.csr_array, X.data, indices, X.indptr, shape).tocsc()
    filled = np.flatnonzero(np.diff(by_column.indptr))
    part = ColumnValues(
        (filled if present is None else present[filled]).astype(np.int64),
        np.r_[by_column.indptr[filled], X.nnz].astype(np.int64),
        by_column.data,
        None if weights is None else weights[by_column.indices],
    )
    del by_column
    if columns is not None:
        part = _select(part, np.repeat(np.isin(part.columns, columns), np.diff(part.bounds)))
    return part if part.weights is None else _select(part, part.weights > 0)


def _with_unstored_zeros(
    part: ColumnValues,
    shape: tuple[int, int],
    columns: np.ndarray | None,
    row_weights: np.ndarray | None,
) -> ColumnValues:
    """Add to each column one zero that weighs as much as the rows that lack the column."""
    n_columns = shape[1] if columns is None else len(columns)
    remedy = 'Pass zeros="absent", or fewer columns.'
    with reserving(128 * n_columns, f"Binning the zeros of {n_columns:,} columns", remedy):
        columns = np.arange(n_columns) if columns is None else columns
        weights = np.ones(len(part.values)) if part.weights is None else part.weights
        lengths, stored = np.zeros(n_columns, np.int64), np.zeros(n_columns)
    at = np.searchsorted(columns, part.columns)
    lengths[at] = np.diff(part.bounds)
    if len(at):
        stored[at] = np.add.reduceat(weights, part.bounds[:-1])
    n_rows, total, lightest = shape[0], float(shape[0]), 1.0
    if row_weights is not None:
        positive = row_weights[row_weights > 0]
        n_rows, total, lightest = len(positive), positive.sum(), positive.min()
    lacking = lengths < n_rows
    ends = np.cumsum(lengths)[lacking]
    return ColumnValues(
        columns,
        np.r_[0, np.cumsum(lengths + lacking)],
        np.insert(part.values, ends, 0),
        np.insert(weights, ends, np.maximum(total - stored[lacking], lightest)),
    )
