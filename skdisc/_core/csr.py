"""The CSR arrays that kernels read and fill, and the one way out to SciPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from skdisc._core import csr_tidy
from skdisc._core.layout import Layout
from skdisc._core.memory import check_memory, too_large
from skdisc._core.threads import thread_count

LAYOUT_ATTRIBUTE = "_skdisc_layout"
INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
INT32_LIMIT = 2**31 - 1
FEWER_ROWS = "Transform fewer rows at a time."

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(slots=True)
class Csr:
    """Contiguous float32 or float64 `data`, with `indices` and `indptr` both int32 or int64."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]
    binary: bool = False  # known to hold only ones, so a kernel need not read `data`

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1])

    def view(self) -> Any:
        """As a SciPy array that shares this memory."""
        return wrap_arrays(sparse.csr_array, self.data, self.indices, self.indptr, self.shape)

    def row_of(self, entry: int) -> int:
        return int(np.searchsorted(self.indptr, entry, side="right")) - 1


def check_dtype(dtype: Any) -> np.dtype:
    """An encoder's `dtype` setting."""
    try:
        checked = np.dtype(dtype)
        if dtype is not None and checked.kind in "biuf" and checked != np.float16:
            return checked
    except TypeError:
        pass
    raise ValueError(f"dtype must be np.float32, np.float64, an integer or bool; got {dtype!r}.")


def index_dtype(*sizes: int) -> type[np.signedinteger]:
    return np.int32 if max(sizes) <= INT32_LIMIT else np.int64


def allocate_csr(shape: tuple[int, int], nnz: int, dtype: Any, remedy: str = FEWER_ROWS) -> Csr:
    """Uninitialised room for at most `nnz` entries of a result that will have `dtype`."""
    index = index_dtype(*shape, nnz)
    value = _FLOAT32 if dtype == _FLOAT32 else _FLOAT64
    index_size = 4 if index is np.int32 else 8
    n_bytes = nnz * (index_size + value.itemsize) + (shape[0] + 1) * index_size
    what = f"A result of {nnz:,} entries"
    check_memory(n_bytes, what, remedy)
    try:
        return Csr(np.empty(nnz, value), np.empty(nnz, index), np.empty(shape[0] + 1, index), shape)
    except MemoryError:
        raise too_large(n_bytes, what, remedy) from None


def allocate_rows(lengths: np.ndarray, n_cols: int, dtype: Any, remedy: str = FEWER_ROWS) -> Csr:
    """Like `allocate_csr`, with `indptr` set for rows of these lengths."""
    csr = allocate_csr((len(lengths), n_cols), int(lengths.sum()), dtype, remedy)
    csr.indptr[0] = 0
    np.cumsum(lengths, out=csr.indptr[1:], dtype=csr.indptr.dtype)
    return csr


def allocate_even_rows(shape: tuple[int, int], length: int, dtype: Any) -> Csr:
    """Like `allocate_rows`, for rows that all have this length."""
    csr = allocate_csr(shape, shape[0] * length, dtype)
    np.multiply(np.arange(shape[0] + 1, dtype=csr.indptr.dtype), length, out=csr.indptr)
    return csr


def overflow_error(row: int, dtype: Any) -> ValueError:
    return ValueError(
        f"A value in row {row} of the result overflows {np.dtype(dtype)}. "
        "Scale the input down, or pass dtype=np.float64 if that has room."
    )


def tidy(csr: Csr, n_jobs: int | None) -> None:
    """Sort a result's rows, sum its collisions and drop its zeros, in place."""
    lengths = np.diff(csr.indptr).astype(np.int64, copy=False)
    n_threads = thread_count(n_jobs, csr.nnz)
    scratch = np.empty((n_threads, 3 * int(lengths.max(initial=0)) + 8), np.int64)
    row = csr_tidy.tidy_rows(csr, lengths, scratch, n_threads)
    if row >= 0:
        raise overflow_error(row, csr.data.dtype)


def wrap_arrays(cls: type, data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    """A SciPy matrix on these very arrays, without its constructor's checks and copies."""
    matrix: Any = object.__new__(cls)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    matrix._shape, matrix.maxprint = shape, 50
    return matrix


def take_rows(csr: Csr, rows: np.ndarray) -> Csr:
    """A copy of these rows."""
    part = csr.view()[rows]
    return Csr(part.data, part.indices, part.indptr, part.shape, csr.binary)


def to_scipy(csr: Csr, dtype: Any, layout: Layout | None = None) -> Any:
    """Hand a canonical result, whose arrays nobody else holds, to the user."""
    data, indices, indptr, nnz = csr.data, csr.indices, csr.indptr, csr.nnz
    if nnz < len(data):
        data, indices = data[:nnz], indices[:nnz]
        if 5 * nnz < 4 * len(csr.data):  # a view would keep the unused room alive
            data, indices = data.copy(), indices.copy()
    if indices.itemsize == 8 and index_dtype(*csr.shape, nnz) is np.int32:
        indices, indptr = indices.astype(np.int32), indptr.astype(np.int32)
    if data.dtype != dtype:
        data = _cast_exactly(data, dtype, csr)
    arrays = get_config()["sparse_interface"] == "sparray"
    cls = sparse.csr_array if arrays else sparse.csr_matrix
    matrix = wrap_arrays(cls, data, indices, indptr, csr.shape)
    if layout is not None:
        setattr(matrix, LAYOUT_ATTRIBUTE, layout)
    return matrix


def _cast_exactly(data: np.ndarray, dtype: Any, csr: Csr) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        cast = data.astype(dtype)
    changed = cast != data
    if cast.dtype.kind != "f" and changed.any():
        entry = int(changed.argmax())
        raise ValueError(
            f"The value {data[entry]} in row {csr.row_of(entry)} of the result does not fit "
            f"dtype={np.dtype(dtype)}. Pass dtype=np.float32 or np.float64."
        )
    return cast
