"""One-hot encoding by given boundaries per column."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from skdisc._binning.buckets import one_hot_buckets
from skdisc._binning.given.given_edges import (
    check_edges,
    check_is_list,
    float32_columns,
    float32_inputs,
    read_flattened,
    round_to_float32,
    search_edges,
)
from skdisc._core.csr import allocate_csr, check_dtype, to_scipy
from skdisc._core.descriptions.blocks import Buckets, InputColumn
from skdisc._core.descriptions.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.estimator import DAMAGED
from skdisc._core.inputs.matrix import check_not_empty
from skdisc._core.inputs.per_column import split_by_column
from skdisc._core.inputs.row_index import check_row_order, with_index_of
from skdisc._core.layout import Layout
from skdisc._core.memory import check_memory
from skdisc._core.threads import instruction_set, thread_count

_BYTES_PER_COLUMN = 256  # of fitted state, apart from the boundaries


class BucketOneHotEncoder(Encoder):
    """One-hot encode numbers by the boundaries that you give.

    A column with b boundaries has b + 1 buckets. A value on a boundary goes into the bucket below
    it, and a repeated boundary makes a bucket for exactly that value. In general, a value's bucket
    is ``(lower + upper) // 2``, where ``lower`` boundaries are less than it and ``upper`` are less
    than or equal to it.

    NaN gives no entry, and a cell that a sparse matrix does not store is the value 0. An array with
    more than two dimensions is flattened after its first axis.

    Parameters
    ----------
    boundaries : list
        Sorted numbers. Give one list for each column, a flat list that `lengths` splits, or a flat
        list that applies to every column. For a float32 column, they are rounded to float32 first.
    lengths : list of int, optional
        How many of the flat `boundaries` belong to each column.
    dtype : data type, default=np.float32
        The type of the output's values.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    boundaries_ : list of ndarray
        Each column's boundaries.
    fields_ : mapping
        Maps each input column's name to its output columns.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns. Defined only if they are all strings.

    Examples
    --------
    >>> from skdisc import BucketOneHotEncoder
    >>> encoder = BucketOneHotEncoder([[0.1, 2.5], [1, 1, 3.1]], dtype=int)
    >>> encoder.fit_transform([[2, 3], [4, 1], [2, 5]]).toarray()
    array([[0, 1, 0, 0, 0, 1, 0],
           [0, 0, 1, 0, 1, 0, 0],
           [0, 1, 0, 0, 0, 0, 1]])
    >>> encoder.get_feature_names_out()[3:].tolist()
    ['x1 in (-inf, 1)', 'x1 is 1', 'x1 in (1, 3.1]', 'x1 in (3.1, inf)']
    """

    def __init__(
        self,
        boundaries: Any,
        *,
        lengths: Any = None,
        dtype: Any = np.float32,
        n_jobs: int | None = None,
    ) -> None:
        self.boundaries = boundaries
        self.lengths = lengths
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the boundaries against the columns; nothing is learnt from the values.

        Parameters
        ----------
        X : array-like with 2 or more dimensions, frame or sparse matrix
            The training rows.
        y : ignored
            Present for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted encoder.
        """
        check_row_order(X, y=y)
        check_dtype(self.dtype)
        matrix = read_flattened(X, self.n_jobs)
        check_not_empty(matrix.shape)
        boundaries = self._split(matrix.shape[1])
        sizes = [len(edges) + 1 for edges in boundaries]
        layout = Layout.of_blocks(matrix.names, sizes, sizes)

        self.boundaries_ = boundaries
        self._layout_state = layout.state()
        self._float32_inputs = float32_inputs(X, matrix)
        self._remember_columns(matrix)
        return self

    def _split(self, n_columns: int) -> list[np.ndarray]:
        check_memory(
            n_columns * _BYTES_PER_COLUMN,
            f"Buckets for {n_columns:,} columns",
            "Pass fewer columns, or use Discretization, which visits only stored values.",
        )
        check_is_list("boundaries", self.boundaries)
        given = split_by_column("boundaries", self.boundaries, self.lengths, n_columns)
        if self.lengths is not None:
            firsts = np.cumsum([0, *map(len, given)]).tolist()
            return [check_edges("boundaries", edges, firsts[i]) for i, edges in enumerate(given)]
        if not any(np.iterable(item) and not isinstance(item, str) for item in self.boundaries):
            return [check_edges("boundaries", given[0])] * n_columns
        return [check_edges(f"boundaries[{i}]", edges) for i, edges in enumerate(given)]

    def transform(self, X: Any) -> Any:
        """Encode X.

        Parameters
        ----------
        X : array-like with 2 or more dimensions, frame or sparse matrix
            The columns seen in `fit`.

        Returns
        -------
        CSR matrix of shape (n_rows, n_buckets)
        """
        self._require_fitted()
        if isinstance(X, list | tuple) and not X:
            X = np.empty((0, self.n_features_in_))
        dtype, matrix = check_dtype(self.dtype), read_flattened(X, self.n_jobs)
        self._check_columns(matrix, X)
        exact, rounded, offsets = self._derived(
            "edges", self._compile, self._layout_state, *self.boundaries_
        )
        narrow = float32_columns(X, matrix)
        edges = rounded if narrow.all() else exact
        if narrow.any() and not narrow.all():
            edges = np.where(np.repeat(narrow, np.diff(offsets)), rounded, exact)
        layout, (n_rows, n_columns) = self._carried_layout(), matrix.shape
        result = allocate_csr((n_rows, layout.n_columns), n_rows * n_columns, dtype)
        n_threads = thread_count(self.n_jobs, n_rows * n_columns)
        one_hot_buckets(matrix.values, edges, offsets, result, instruction_set(), n_threads)
        return with_index_of(X, to_scipy(result, dtype, layout))

    def _compile(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the edges to search, for float64 and for float32, and each column's first."""
        columns = [check_edges(f"boundaries_[{i}]", b) for i, b in enumerate(self.boundaries_)]
        offsets = np.cumsum([0, *map(len, columns)], dtype=np.int64)
        width = offsets[-1] + len(columns)
        if len(columns) != self.n_features_in_ or width != self._output_layout().n_columns:
            raise ValueError(DAMAGED)
        exact = np.concatenate(columns)
        exact, rounded = (
            search_edges(
                edges, np.concatenate([_goes_up(edges[a:b]) for a, b in pairwise(offsets)])
            )
            for edges in (exact, round_to_float32(exact))
        )
        return exact, rounded, offsets

    def _replaceable_state(self) -> list[Any]:
        return self.boundaries_

    def _description(self) -> Description:
        layout, boundaries = self._output_layout(), list(self.boundaries_)

        def field_block(field: int) -> Buckets:
            edges = boundaries[field]
            return Buckets(layout.block(field), InputColumn(field), edges, _goes_up(edges))

        return Description(layout, field_block)


def _goes_up(edges: np.ndarray) -> np.ndarray:
    """Whether a value on each boundary passes it: it passes half of those that equal it."""
    lower, upper = np.searchsorted(edges, edges), np.searchsorted(edges, edges, side="right")
    return np.arange(len(edges)) < (lower + upper) // 2
