"""Fast readers of the svmlight (libsvm) text format."""

import os as _os
import typing as _t
from collections import abc as _abc

import numpy as _np

from skdisc._core.params import check_int as _check_int
from skdisc._svmlight import reader as _reader
from skdisc._svmlight import source as _source

__all__ = ["iter_svmlight", "load_svmlight"]

_Path = str | bytes | _os.PathLike | _t.IO


def load_svmlight(
    path: _Path,
    *,
    n_features: int | None = None,
    zero_based: bool = True,
    query_id: bool = False,
    sample_weight: bool = False,
    dtype: _t.Any = _np.float32,
) -> tuple[_t.Any, ...]:
    r"""Read a whole svmlight file, on every core.

    Each line is ``label[:weight] [qid:query] id:value ... [# comment]``. Ids may come in any
    order, and the values of a repeated id are summed. A value of 0 stays a stored zero.

    Parameters
    ----------
    path : path-like or file object
        Plain text, gzip, bz2 or xz, which are recognised by their content. A file object may be
        binary or text. It is read from its current position, and left open.
    n_features : int, default=None
        The number of columns. None gives just enough for the largest id.
    zero_based : bool, default=True
        Whether the first column has id 0 rather than 1. It is never guessed.
    query_id : bool, default=False
        Whether to return the query ids, which every row must then have.
    sample_weight : bool, default=False
        Whether to return the weights of ``label:weight``, which every row must then have.
        Without it, such a row is an error.
    dtype : {np.float32, np.float64}, default=np.float32
        The type of `X`. Each value is the one nearest to its text.

    Returns
    -------
    X : CSR of shape (n_samples, n_features)
        The rows.
    y : float64 array of shape (n_samples,)
        The labels.
    weights : float64 array of shape (n_samples,)
        Only with ``sample_weight=True``.
    query : int64 array of shape (n_samples,)
        Only with ``query_id=True``. A fit refuses them as weights.

    Raises
    ------
    ValueError
        If a line is malformed, is longer than 64 MiB, or has an id beyond `n_features` or
        2**63 - 1 columns. The message gives the line's number and text.

    See Also
    --------
    iter_svmlight : Read a file in batches.

    Examples
    --------
    >>> from io import BytesIO
    >>> from skdisc.io import load_svmlight
    >>> X, y = load_svmlight(BytesIO(b"+1 0:0.5 2:3\n-1 1:2 # a comment\n"))
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 3.0], [0.0, 2.0, 0.0]], [1.0, -1.0])
    """
    _source.check_source(path)
    settings = _reader.check_settings(n_features, zero_based, query_id, sample_weight, dtype)
    with _source.open_source(path) as source:
        return _reader.Reader(source, settings).read_all()


def iter_svmlight(
    path: _Path,
    *,
    n_features: int,
    batch_size: int = 100_000,
    zero_based: bool = True,
    query_id: bool = False,
    sample_weight: bool = False,
    dtype: _t.Any = _np.float32,
) -> _abc.Iterator[tuple[_t.Any, ...]]:
    r"""Read an svmlight file in batches, in memory that does not grow with the file.

    Parameters
    ----------
    path : path-like or file object
        As in `load_svmlight`. A path is opened when the first batch is asked for.
    n_features : int
        The number of columns of every batch.
    batch_size : int, default=100_000
        The number of rows in each batch. The last may have fewer.
    zero_based : bool, default=True
        Whether the first column has id 0 rather than 1. It is never guessed.
    query_id : bool, default=False
        Whether to yield the query ids. A query may span two batches.
    sample_weight : bool, default=False
        Whether to yield the weights of ``label:weight``. They come third, where `fit_stream`
        expects them.
    dtype : {np.float32, np.float64}, default=np.float32
        The type of `X`.

    Returns
    -------
    batches : iterator of tuples
        Each is like the result of `load_svmlight`: X, y, then any weights, then any query ids.

    Examples
    --------
    >>> from io import BytesIO
    >>> from skdisc.io import iter_svmlight
    >>> file = BytesIO(b"1 0:1\n0 1:1\n1 2:1\n")
    >>> [X.shape for X, y in iter_svmlight(file, n_features=4, batch_size=2)]
    [(2, 4), (1, 4)]
    """
    _source.check_source(path)
    if n_features is None:
        raise ValueError("n_features must be given, so that every batch has the same columns.")
    settings = _reader.check_settings(n_features, zero_based, query_id, sample_weight, dtype)
    batch_size = _check_int("batch_size", batch_size, 1)

    def batches() -> _abc.Iterator[tuple[_t.Any, ...]]:
        with _source.open_source(path) as source:
            yield from _reader.Reader(source, settings).read_batches(batch_size)

    return batches()
