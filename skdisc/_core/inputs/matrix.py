"""The one way in for numeric input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skdisc._core import csr_scan
from skdisc._core.csr import LAYOUT_ATTRIBUTE, Csr, allocate_rows
from skdisc._core.inputs.dense_input import read_dense
from skdisc._core.inputs.sparse_input import read_sparse
from skdisc._core.layout import Layout
from skdisc._core.threads import thread_count


@dataclass(slots=True)
class Matrix:
    """Checked input. `values` may be the user's own memory, so it is only ever read."""

    values: Csr | np.ndarray
    names: list[str] | None  # of a frame's columns
    layout: Layout | None  # if the matrix came from an encoder
    labels: list[Any] | None = None  # in place of names, if they are not strings

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def size(self) -> int:
        """The number of stored values."""
        return self.values.nnz if isinstance(self.values, Csr) else self.values.size

    def column_name(self, column: int) -> str:
        """How an error refers to a column."""
        if self.names is not None:
            return repr(self.names[column])
        field = -1 if self.layout is None else int(self.layout.locate(np.array([column]))[0][0])
        if self.layout is None or field < 0:
            return str(column)
        return f"{column} (field {self.layout.name(field)!r})"


def read_matrix(X: Any, n_jobs: int | None, *, keep_zeros: bool = False) -> Matrix:
    """Canonical CSR for sparse input, else a float array with any strides."""
    if sparse.issparse(X):
        return Matrix(read_sparse(X, keep_zeros, n_jobs, "X")[0], None, carried_layout(X))
    dense, names, labels = read_dense(X, "X")
    return Matrix(dense, names, None, labels)


def read_csr(
    X: Any, n_jobs: int | None, *, finite: bool = False, name: str = "X"
) -> tuple[Csr, Matrix]:
    """Any input as canonical CSR without stored zeros. `finite` refuses NaN and infinity."""
    if sparse.issparse(X):
        csr, all_finite = read_sparse(X, False, n_jobs, name)
        matrix = Matrix(csr, None, carried_layout(X))
    else:
        dense, names, labels = read_dense(X, name)
        csr = compress(dense, n_jobs)
        flags = csr_scan.scan_values(csr.data, thread_count(n_jobs, len(csr.data)))
        csr.binary, all_finite = not flags & csr_scan.NOT_ONE, not flags & csr_scan.NOT_FINITE
        matrix = Matrix(csr, names, None, labels)
    if finite and not all_finite:
        entry = int(np.isfinite(csr.data).argmin())
        raise ValueError(
            f"{name} contains {'NaN' if np.isnan(csr.data[entry]) else 'infinity'} in column "
            f"{matrix.column_name(int(csr.indices[entry]))}, row {csr.row_of(entry)}. Bin the "
            "column with TableEncoder or PercentileDiscretizer, or fill those values in."
        )
    return csr, matrix


def compress(dense: np.ndarray, n_jobs: int | None, *, keep_zeros: bool = False) -> Csr:
    n_threads = thread_count(n_jobs, dense.size)
    lengths = np.full(dense.shape[0], dense.shape[1], np.int64)
    if not keep_zeros:
        csr_scan.count_nonzero(dense, lengths, n_threads)
    csr = allocate_rows(lengths, dense.shape[1], dense.dtype, "Pass fewer rows at a time.")
    csr_scan.compress(dense, csr, keep_zeros, n_threads)
    return csr


def carried_layout(X: Any) -> Layout | None:
    layout: Layout | None = getattr(X, LAYOUT_ATTRIBUTE, None)
    return layout if layout is not None and layout.n_columns == X.shape[1] else None


def check_not_empty(shape: tuple[int, int], name: str = "X") -> None:
    """`fit` needs a row and a column."""
    for size, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} is empty: found array with 0 {what} (shape={tuple(shape)}) while a "
                "minimum of 1 is required."
            )


def probe_rows(columns: np.ndarray, width: int, values: Any = 1.0) -> Any:
    """A sparse row for each row of `columns`, with an entry at each that is not -1."""
    present = columns >= 0
    data = np.broadcast_to(values, columns.shape)[present]
    indptr = np.r_[0, np.cumsum(present.sum(axis=1))]
    return sparse.csr_array((data, columns[present], indptr), shape=(len(columns), width))
