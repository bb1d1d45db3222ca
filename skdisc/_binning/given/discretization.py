"""Bucket numbers between given edges, in the input's shape."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skdisc._binning.buckets import bucket_numbers
from skdisc._binning.given.given_edges import (
    check_edges,
    float32_columns,
    float32_inputs,
    is_table,
    read_array_of_any_rank,
    round_to_float32,
    search_edges,
)
from skdisc._binning.given.ragged import is_ragged, map_ragged
from skdisc._core.csr import FEWER_ROWS, Csr, to_scipy
from skdisc._core.descriptions.blocks import BucketNumbers
from skdisc._core.descriptions.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.inputs.dense_input import as_array
from skdisc._core.inputs.matrix import Matrix, check_not_empty, read_matrix
from skdisc._core.inputs.row_index import check_row_order
from skdisc._core.layout import Layout
from skdisc._core.memory import reserving
from skdisc._core.params import check_choice
from skdisc._core.threads import instruction_set, thread_count

_ANY_WIDTH = 2**62


class Discretization(Encoder):
    """Replace each value by the number of its bucket.

    The output is int64, and has the shape of the input. The buckets are numbered from 0 to
    ``len(bins)``, and NaN gives ``len(bins) + 1``. You can call `transform` without `fit`.

    Parameters
    ----------
    bins : list of float
        The sorted boundaries, which apply to every column. For float32 input they are rounded to
        float32 first, so that the value 0.1 lies on the boundary 0.1.
    closed : {"right", "left"}, default="right"
        Which end of a bucket belongs to it. A value on a boundary goes into the bucket below with
        "right", and into the bucket above with "left", as in Keras.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    n_features_in_ : int
        The length of the input's second axis. Defined only after `fit` on input that is not ragged.
        `transform` then requires the same columns.
    feature_names_in_ : ndarray of str
        The names of the input columns. Defined only if they are all strings.
    fields_ : mapping
        Maps each column's name to its position. Defined whenever `n_features_in_` is.

    Examples
    --------
    >>> from skdisc import Discretization
    >>> Discretization([0, 1, 2]).transform([[-1.5, 1, 3.4], [0, 3, 1.3]]).tolist()
    [[0, 1, 3], [0, 3, 2]]
    >>> Discretization([0, 1, 2], closed="left").transform([[-1.5, 1, 3.4], [], [0]])
    [[0, 2, 3], [], [1]]
    """

    _sklearn_output_config: dict[str, str] = {}  # noqa: RUF012

    def __init__(self, bins: Any, *, closed: str = "right", n_jobs: int | None = None) -> None:
        self.bins = bins
        self.closed = closed
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings and remember the columns; nothing is learnt.

        Parameters
        ----------
        X : array-like with 2 or more dimensions, frame, sparse matrix or ragged lists
            The training rows.
        y : ignored
            Present for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted encoder.
        """
        check_row_order(X, y=y)
        self._edges()
        matrix = self._read(X)
        if matrix is None:
            map_ragged(X, lambda values: np.zeros(len(values), np.int64))  # refuses non-numbers
            for name in ("n_features_in_", "feature_names_in_", "_layout_state", "_float32_inputs"):
                self.__dict__.pop(name, None)
            return self
        check_not_empty(matrix.shape[:2])
        self._layout_state = Layout.of_columns(matrix.shape[1], matrix.names).state()
        self._float32_inputs = float32_inputs(X, matrix)
        self._remember_columns(matrix)
        return self

    def transform(self, X: Any) -> Any:
        """Find each value's bucket.

        Parameters
        ----------
        X : array-like with 2 or more dimensions, frame, sparse matrix or ragged lists
            Ragged input is lists of unequal length, or a column of lists from pyarrow, polars or
            pandas.

        Returns
        -------
        ndarray, CSR matrix or ragged lists
            An array, a frame or lists of equal length give an array. A sparse matrix gives a CSR
            matrix with the bucket of each stored value, even if that is bucket 0. Ragged input
            gives the same kind of container, in which a missing list stays missing.
        """
        edges, matrix = self._edges(), self._read(X)
        if matrix is None:
            return map_ragged(X, lambda flat: self._number(flat, edges[flat.dtype == np.float32]))
        fitted = hasattr(self, "n_features_in_")
        if fitted:
            self._check_columns(matrix, X)
        values, narrow = matrix.values, float32_columns(X, matrix)
        if isinstance(values, Csr):
            data = self._number(values.data, edges[bool(narrow.all())])
            result = Csr(data, values.indices.copy(), values.indptr.copy(), values.shape)
            return to_scipy(result, np.int64, self._carried_layout() if fitted else None)
        numbers = self._number(values, edges[bool(narrow.all())])
        if not narrow.all():
            for column in np.flatnonzero(narrow):
                numbers[:, column] = self._number(values[:, column], edges[True])
        return numbers

    def _edges(self) -> dict[bool, np.ndarray]:
        """What to search, by whether the input is float32."""
        bins = check_edges("bins", self.bins)
        goes_up = check_choice("closed", self.closed, ("right", "left")) == "left"
        return {
            False: search_edges(bins, goes_up),
            True: search_edges(round_to_float32(bins), goes_up),
        }

    def _read(self, X: Any) -> Matrix | None:
        """None for ragged input. A dense array keeps its rank."""
        if is_table(X):
            return read_matrix(X, self.n_jobs, keep_zeros=True)
        if is_ragged(X):
            return None
        if isinstance(X, list | tuple):
            if not X:
                return None
            try:
                X = as_array(X, "X")
            except ValueError:
                return None
        return Matrix(read_array_of_any_rank(X), None, None)

    def _number(self, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
        if values.flags.f_contiguous and not values.flags.c_contiguous:
            return self._number(values.T, edges).T
        with reserving(8 * values.size, f"A result of {values.size:,} entries", FEWER_ROWS):
            numbers, values = np.empty(values.shape, np.int64), np.ascontiguousarray(values)
        n_threads = thread_count(self.n_jobs, values.size)
        bucket_numbers(values, edges, numbers, instruction_set(), n_threads)
        return numbers

    def _output_layout(self) -> Layout:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(
                "Discretization knows its columns only after fit on input that is not ragged."
            )
        return super()._output_layout()

    def _replaceable_state(self) -> list[Any]:
        return [self.bins]

    def _description(self) -> Description:
        fitted = hasattr(self, "n_features_in_")
        layout = self._output_layout() if fitted else Layout.of_columns(_ANY_WIDTH)
        block = BucketNumbers(range(layout.n_columns), check_edges("bins", self.bins), self.closed)
        return Description(layout, blocks=(block,))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags
