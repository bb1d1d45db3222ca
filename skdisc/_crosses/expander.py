"""Feature crosses."""

from typing import Any, Self

import numpy as np

from skdisc._core.csr import Csr, allocate_csr, check_dtype, overflow_error, tidy, to_scipy
from skdisc._core.encoder import Encoder, Labeller
from skdisc._core.fields import training_fields
from skdisc._core.matrix import check_not_empty, read_csr, read_matrix
from skdisc._core.memory import reserving, too_large
from skdisc._core.threads import check_n_jobs, instruction_set, thread_count
from skdisc._crosses.cross_layout import CrossLayout
from skdisc._crosses.expand import Expansion

_REMEDY = "List fewer or lower-order crosses, shorten the bags, or transform fewer rows at a time."
_MOST_COUNTED_EXACTLY = 2**53
_BYTES_PER_ENTRY = 12
_BYTES_PER_SORTED_ENTRY = 24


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
        result = _expand(crosses, csr, dtype, self.n_jobs)
        return to_scipy(result, dtype, crosses.output if crosses.output.n_fields else None)

    def _cross_layout(self) -> CrossLayout:
        state = self._cross_state
        return self._derived("crosses", lambda: CrossLayout.from_state(state), state)

    def _labels(self, columns: np.ndarray, input_labels: Labeller) -> np.ndarray:
        crosses = self._cross_layout()
        sources = crosses.sources(columns)
        used = np.unique(sources[sources >= 0])
        # The last name is there for the padding, -1, to point at.
        names = np.array([*map(str, input_labels(used)), ""], dtype=object)
        numbers = np.where(sources >= 0, np.searchsorted(used, sources), -1)
        labels, later_names = names[numbers[:, 0]], " ^ " + names
        for number in numbers.T[1:]:
            labels[number >= 0] += later_names[number[number >= 0]]
        hashed = sources[:, 0] < 0
        cross, offset = crosses.locate(columns[hashed])
        blocks = [*crosses.names, "xor"]
        labels[hashed] = [
            f"{blocks[i]} #{at}" for i, at in zip(cross.tolist(), offset.tolist(), strict=True)
        ]
        return labels


def _expand(crosses: CrossLayout, csr: Csr, dtype: np.dtype, n_jobs: int | None) -> Csr:
    expansion = Expansion(crosses.tables, csr, crosses.keep_inputs, instruction_set())
    expansion.count(thread_count(n_jobs, len(csr.data)))
    n_entries = expansion.n_entries
    if n_entries > _MOST_COUNTED_EXACTLY:
        what = f"A result of {n_entries:.3g} entries"
        raise too_large(n_entries * _BYTES_PER_ENTRY, what, _REMEDY)
    result = allocate_csr((csr.shape[0], crosses.output.n_columns), int(n_entries), dtype, _REMEDY)
    n_threads = thread_count(n_jobs, n_entries)
    row = expansion.fill(result, n_threads)
    if row >= 0:
        raise overflow_error(row, result.data.dtype)
    if expansion.untidy or crosses.combine == "xor":
        longest = expansion.longest_row
        n_bytes = n_entries * _BYTES_PER_ENTRY + longest * n_threads * _BYTES_PER_SORTED_ENTRY
        with reserving(n_bytes, f"Summing collisions in a row of {longest:,.0f} entries", _REMEDY):
            tidy(result, n_jobs)
    return result
