"""SparseLookup."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from skdisc._core.descriptions.blocks import Embedded
from skdisc._core.descriptions.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.inputs.matrix import check_not_empty, read_csr
from skdisc._core.inputs.row_index import check_row_order
from skdisc._core.layout import Layout
from skdisc._core.params import check_choice, draw_seed
from skdisc._segments.embedding import initial_table
from skdisc._segments.segment_reduce import (
    REDUCERS,
    WEIGHT_RULE,
    first_bad_weight,
    read_table,
    reduce_bags,
)


class SparseLookup(Encoder):
    """Look up each row's ids in an embedding table, and combine their vectors.

    Each column of X is an id, and each value is that id's weight in the row. The table is not
    trained, so use this for ready-made embeddings or a random projection. To train a table, use
    `skdisc.nn.SparseLookup`.

    Parameters
    ----------
    inner_shape : int or tuple of int, default=16
        The shape of one id's vector. Ignored if `weight_init` is an array.
    reducer : {"sum", "mean", "max", "logsumexp", "logmeanexp"}, default="sum"
        How to combine a row's vectors, as in `segment_reduce`. Only "sum" takes negative weights.
    weight_init : array-like or callable, optional
        The table, with a row for each column of X, or a function ``f(shape, generator)`` that
        returns it. By default, the table holds random float32 values, uniform between
        ``-sqrt(1 / n_features)`` and ``sqrt(1 / n_features)``.
    random_state : int, Generator or RandomState, optional
        Seeds the random table, and the NumPy generator that a `weight_init` function receives.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    table_ : ndarray of shape ``(n_features, *inner_shape)``
        The embedding table.
    fields_ : mapping
        Always empty, because each output column mixes all the input's fields.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns. Defined only if they are all strings.

    Examples
    --------
    >>> from skdisc import SparseLookup
    >>> SparseLookup(weight_init=[[-1.0], [-3.0]]).fit_transform([[1, 3]]).tolist()
    [[-10.0]]
    """

    _sklearn_output_config: dict[str, str] = {}  # noqa: RUF012

    def __init__(
        self,
        inner_shape: Any = 16,
        reducer: str = "sum",
        *,
        weight_init: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.inner_shape = inner_shape
        self.reducer = reducer
        self.weight_init = weight_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make the table, with a row per column of X.

        Parameters
        ----------
        X : sparse matrix, array-like or frame of shape (n_rows, n_ids)
            The training rows.
        y : ignored
            Present for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted encoder.
        """
        check_row_order(X, y=y)
        check_choice("reducer", self.reducer, REDUCERS)
        _, matrix = read_csr(X, self.n_jobs, finite=True)
        check_not_empty(matrix.shape)
        generator = np.random.default_rng(draw_seed(self.random_state))
        self.table_ = initial_table(matrix.shape[1], self.inner_shape, self.weight_init, generator)
        self._remember_columns(matrix)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Combine the vectors of each row's ids. A row without ids gives zeros.

        Parameters
        ----------
        X : sparse matrix, array-like or frame of shape (n_rows, n_ids)
            The rows to encode.

        Returns
        -------
        ndarray of shape (n_rows, prod(inner_shape)), with the table's dtype
        """
        self._require_fitted()
        reducer, table = check_choice("reducer", self.reducer, REDUCERS), self._table()
        bags, matrix = self._read_known_columns(X)
        weights = None if bags.binary else bags.data
        if weights is not None and (at := first_bad_weight(weights, reducer)) is not None:
            raise ValueError(
                f"X holds {weights[at]} in column {matrix.column_name(int(bags.indices[at]))}, "
                f"row {bags.row_of(at)}. {WEIGHT_RULE}"
            )
        return reduce_bags(table, bags.indices, bags.indptr, weights, reducer, self.n_jobs)

    def _table(self) -> np.ndarray:
        table = read_table("table_", self.table_)
        if len(table) != self.n_features_in_:
            raise ValueError(
                f"table_ must have a row for each of the {self.n_features_in_} columns; it has "
                f"{len(table)}. Restore it, or fit again."
            )
        return table.reshape(len(table), -1)

    def _output_layout(self) -> Layout:
        return Layout(self._table().shape[1], [])

    def _description(self) -> Description:
        table = self._table()
        embedded = Embedded(range(table.shape[1]), table, self.reducer)
        return Description(self._output_layout(), blocks=(embedded,))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags
