"""Feature crosses."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from skdisc._core.csr import check_dtype, to_scipy
from skdisc._core.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.fields import training_fields
from skdisc._core.labels import HashedContents, Labeller
from skdisc._core.matrix import check_not_empty, read_csr, read_matrix
from skdisc._core.threads import check_n_jobs
from skdisc._crosses.cross_layout import CrossLayout
from skdisc._crosses.description import describe, hashed_combinations, hashes
from skdisc._crosses.expansion import expand


class SparseKernelExpander(Encoder):
    """Cross the fields of a sparse matrix.

    For each cross, every combination of one entry from each of its fields gives an entry whose
    value is their product. A row that lacks one of the fields gets nothing from that cross. A field
    crossed with itself gives each unordered pair once, squares included.

    Parameters
    ----------
    crosses : str, list of tuples of str, or None, default="pairs"
        ``"pairs"`` crosses every two different fields. A string such as ``"age^job,0^1^3"`` lists
        crosses by field name or number; a name wins over a number. ``[("age", "job")]`` takes
        names only, whatever characters they hold. None gives no crosses.
    fields : None, "columns", array-like of int, or mapping, default=None
        None takes the fields from the encoder that made X, or from a frame's columns.
        ``"columns"`` makes each column a field. Otherwise give one field number per column (-1 for
        none), or a mapping from name to columns such as an encoder's `fields_`.
    out_bits : int, default=20
        The crosses get at most ``2**out_bits`` columns. If they have more combinations than that,
        the largest are hashed.
    combine : {"mix", "xor"}, default="mix"
        ``"mix"`` gives each cross its own columns, after the input's. ``"xor"`` is vectorflow's
        rule for ids that are already hashes: a combination goes to the XOR of its columns, within
        the input's width rounded up to a power of two. It ignores `out_bits` and gives no fields.
    keep_inputs : bool, default=True
        Whether the output also holds the input's entries.
    dtype : dtype, default=np.float32
        The type of the output's values.
    n_jobs : int, default=None
        The number of threads. None means every core.

    Attributes
    ----------
    fields_ : mapping
        The output columns of each input field that is kept, and of each cross.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X was a frame.

    Examples
    --------
    >>> from skdisc import SparseKernelExpander
    >>> expander = SparseKernelExpander("size^colour", fields={"size": [0], "colour": [1, 2]})
    >>> expander.fit_transform([[2, 3, 0], [4, 0, 5]]).toarray()
    array([[ 2.,  3.,  0.,  6.,  0.],
           [ 4.,  0.,  5.,  0., 20.]], dtype=float32)
    >>> expander.get_feature_names_out(["size", "red", "blue"]).tolist()
    ['size', 'red', 'blue', 'size ^ red', 'size ^ blue']
    """

    def __init__(
        self,
        crosses: Any = "pairs",
        *,
        fields: Any = None,
        out_bits: int = 20,
        combine: str = "mix",
        keep_inputs: bool = True,
        dtype: Any = np.float32,
        n_jobs: int | None = None,
    ) -> None:
        self.crosses = crosses
        self.fields = fields
        self.out_bits = out_bits
        self.combine = combine
        self.keep_inputs = keep_inputs
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the fields of X and lay out the crosses.

        Parameters
        ----------
        X : sparse matrix, array-like or frame of shape (n_rows, n_columns)
            Only its columns and fields matter, not its values.
        y : ignored

        Returns
        -------
        self
        """
        check_dtype(self.dtype)
        check_n_jobs(self.n_jobs)
        matrix = read_matrix(X, self.n_jobs)
        check_not_empty(matrix.shape)
        n_columns = matrix.shape[1]
        fields = training_fields(self.fields, matrix)
        crosses = CrossLayout.from_settings(
            self.crosses,
            fields,
            n_columns,
            out_bits=self.out_bits,
            combine=self.combine,
            keep_inputs=self.keep_inputs,
        )
        self._cross_state, self._layout_state = crosses.state(), crosses.output.state()
        self._remember_columns(matrix)
        self._derived("crosses", lambda: crosses, self._cross_state)
        return self

    def transform(self, X: Any) -> Any:
        """Cross each row.

        Parameters
        ----------
        X : sparse matrix, array-like or frame of shape (n_rows, n_columns)

        Returns
        -------
        CSR matrix
        """
        self._require_fitted()
        crosses, dtype = self._cross_layout(), check_dtype(self.dtype)
        csr, matrix = read_csr(X, self.n_jobs)
        self._check_columns(matrix, X)
        result = expand(crosses, csr, dtype, self.n_jobs)
        return to_scipy(result, dtype, self._carried_layout())

    def _cross_layout(self) -> CrossLayout:
        state = self._cross_state
        return self._derived("crosses", lambda: CrossLayout.from_state(state), state)

    def _description(self) -> Description:
        crosses = self._cross_layout()
        return self._derived("description", lambda: describe(crosses), crosses)

    def _hashed_contents(self, X: Any, inputs: Labeller) -> Iterator[HashedContents]:
        if hashes(crosses := self._cross_layout()):
            yield hashed_combinations(crosses, read_csr(X, self.n_jobs)[0], inputs, self.n_jobs)
