"""One-hot rows straight from column numbers."""

from typing import Any

import numpy as np

from skdisc._core.csr import Csr, allocate_csr, tidy, to_scipy
from skdisc._core.inputs.ids import read_ids, segment_starts
from skdisc._core.params import check_int


def one_hot(indices: Any, index_size: int) -> Any:
    """Make a sparse row for each index, with a 1 in that column.

    Parameters
    ----------
    indices : array-like of int, of shape (n_rows,)
        Column numbers from 0 to ``index_size - 1``.
    index_size : int
        The number of columns.

    Returns
    -------
    float32 CSR matrix of shape (n_rows, index_size)

    Examples
    --------
    >>> from skdisc import one_hot
    >>> one_hot([2, 0], 3).toarray().tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    ids, width = _read(indices, index_size)
    return to_scipy(_ones(np.arange(len(ids) + 1), ids, width), np.float32)


def segment_one_hot(lengths: Any, indices: Any, index_size: int) -> Any:
    """Make a sparse row for each segment of `indices`, with a 1 in the columns that it lists.

    Parameters
    ----------
    lengths : array-like of int, of shape (n_rows,)
        How many of the indices each row takes.
    indices : array-like of int
        Column numbers from 0 to ``index_size - 1``, one row after another. An index that is
        repeated within a row still gives 1.
    index_size : int
        The number of columns.

    Returns
    -------
    float32 CSR matrix of shape (n_rows, index_size)

    Examples
    --------
    >>> from skdisc import segment_one_hot
    >>> segment_one_hot([2, 0, 1], [1, 1, 0], 3).toarray().tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 0.0], [1.0, 0.0, 0.0]]
    """
    ids, width = _read(indices, index_size)
    rows = _ones(segment_starts(lengths, len(ids), "indices"), ids, width)
    tidy(rows, None)
    rows.data[:] = 1
    return to_scipy(rows, np.float32)


def _read(indices: Any, index_size: Any) -> tuple[np.ndarray, int]:
    width = check_int("index_size", index_size, 0, 2**63 - 1)
    return read_ids("indices", indices, width), width


def _ones(starts: np.ndarray, ids: np.ndarray, width: int) -> Csr:
    rows = allocate_csr((len(starts) - 1, width), len(ids), np.float32)
    rows.data[:], rows.indices[:], rows.indptr[:] = 1, ids, starts
    return rows
