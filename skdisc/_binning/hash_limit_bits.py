"""HashLimitBits."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from skdisc._binning.bin_map import BinMap
from skdisc._binning.description import describe, folded_columns
from skdisc._core.csr import check_dtype, to_scipy
from skdisc._core.descriptions.description import Description
from skdisc._core.descriptions.digests import digest_values
from skdisc._core.descriptions.labels import HashedContents, Labeller
from skdisc._core.encoder import Encoder
from skdisc._core.inputs.matrix import check_not_empty, read_matrix
from skdisc._core.inputs.row_index import check_row_order, with_index_of
from skdisc._core.layout import Digest, Layout
from skdisc._core.params import check_bool, check_int


class HashLimitBits(Encoder):
    """Fold a matrix of any width into ``2**out_bits`` columns.

    Column c moves to ``c % 2**out_bits``. Values that land in the same column are added together,
    and NaN is dropped. With `mix`, this is feature hashing (Weinberger and others, 2009) without
    the random sign. You can call `transform` without `fit`.

    Parameters
    ----------
    out_bits : int, default=18
        The output has ``2**out_bits`` columns.
    mix : bool, default=False
        Whether to hash each column's number first. Use it if the low bits of your ids are not
        random.
    dtype : data type, default=np.float32
        The type of the output's values.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    fields_ : mapping
        Always empty, because an output column may mix any of the input's fields.
    n_features_in_ : int
        The number of input columns. Defined only after `fit`, and `transform` then requires the
        same columns.
    feature_names_in_ : ndarray of str
        The names of the input columns. Defined only if they are all strings.

    Examples
    --------
    >>> from skdisc import HashLimitBits
    >>> HashLimitBits(1).transform([[1, 2, 3, 4, 5]]).toarray().tolist()
    [[9.0, 6.0]]
    """

    def __init__(
        self,
        out_bits: int = 18,
        *,
        mix: bool = False,
        dtype: Any = np.float32,
        n_jobs: int | None = None,
    ) -> None:
        self.out_bits = out_bits
        self.mix = mix
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings and remember the columns; nothing is learnt.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_columns)
            The training rows.
        y : ignored
            Present for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted encoder.
        """
        check_row_order(X, y=y)
        self._map()
        check_dtype(self.dtype)
        matrix = read_matrix(X, self.n_jobs)
        check_not_empty(matrix.shape)
        self._remember_columns(matrix)
        return self

    def transform(self, X: Any) -> Any:
        """Fold the columns.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_columns)
            The rows to encode.

        Returns
        -------
        CSR matrix of shape (n_rows, 2**out_bits)
        """
        bin_map, dtype, matrix = self._map(), check_dtype(self.dtype), read_matrix(X, self.n_jobs)
        if hasattr(self, "n_features_in_"):
            self._check_columns(matrix, X)
        layout = None if matrix.layout is None else self._folded_layout(matrix.layout)
        return with_index_of(
            X, to_scipy(bin_map.apply(matrix.values, dtype, self.n_jobs), dtype, layout)
        )

    def _folded_layout(self, given: Layout) -> Layout:
        """It has no fields, but passes on what the columns stand for, with or without a fit."""
        bin_map = self._map()

        def find() -> tuple[Digest, ...]:
            return (digest_values([bin_map.mix, given.fingerprint]), ""), *given.digests

        return self._derived(
            "folded", lambda: self._output_layout().with_digests(find), bin_map, given
        )

    def _map(self) -> BinMap:
        def build() -> BinMap:
            width = 1 << check_int("out_bits", self.out_bits, 0, 62)
            return BinMap(width, mix=check_bool("mix", self.mix))

        return self._derived("map", build, self.out_bits, self.mix)

    def _output_layout(self) -> Layout:
        return Layout(self._map().width, [])

    def _description(self) -> Description:
        return describe(self._map(), self._output_layout(), folds=True)

    def _hashed_contents(self, X: Any, inputs: Labeller) -> Iterator[HashedContents]:
        yield folded_columns(self._map(), X, inputs, self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
