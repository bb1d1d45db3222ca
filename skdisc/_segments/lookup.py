"""SparseLookup."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from skdisc._core.blocks import Embedded
from skdisc._core.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.layout import Layout
from skdisc._core.matrix import check_not_empty, read_csr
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
    """Reduce a table's rows over each row's entries: columns are ids and values are weights.

    The table is fixed; `skdisc.nn.SparseLookup` trains one.

    Parameters
    ----------
    inner_shape : int or tuple of int, default=16
        The shape of one id's entry in the table.
    reducer : {"sum", "mean", "max", "logsumexp", "logmeanexp"}, default="sum"
        As in `segment_reduce`.
    weight_init : array-like or callable, optional
        The table, which then sets the shape, or a function of the shape and a NumPy generator.
        By default it is float32, uniform in ±sqrt(1 / n_features).
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads; by default every core.

    Attributes
    ----------
    table_ : ndarray of shape ``(n_features, *inner_shape)``
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if fitted on a frame.

    Examples
    --------
    >>> from skdisc import SparseLookup
    >>> SparseLookup(weight_init=[[-1.0], [-3.0]]).fit_transform([[1, 3]]).tolist()
    [[-10.0]]
    """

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
        y : ignored

        Returns
        -------
        self
        """
        check_choice("reducer", self.reducer, REDUCERS)
        _, matrix = read_csr(X, self.n_jobs, finite=True)
        check_not_empty(matrix.shape)
        generator = np.random.default_rng(draw_seed(self.random_state))
        self.table_ = initial_table(matrix.shape[1], self.inner_shape, self.weight_init, generator)
        self._remember_columns(matrix)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Look up and reduce each row's ids. An empty row gives zeros.

        Parameters
        ----------
        X : sparse matrix, array-like or frame of shape (n_rows, n_ids)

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
