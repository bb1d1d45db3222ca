"""Checks SciPy input and brings it to canonical form, without touching the user's arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from skdisc._core import csr_scan
from skdisc._core.csr import INDEX_TYPES, Csr, index_dtype, wrap_arrays
from skdisc._core.threads import thread_count

_FLOAT_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


def canonical_arrays(
    X: Any, n_jobs: int | None, name: str = "X"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted, summed (data, indices, indptr) that keep stored zeros and exact integers."""
    if len(X.shape) != 2:
        raise ValueError(
            f"{name} must have two dimensions; got shape {X.shape}. Reshape your data, with "
            f"{name}.reshape(1, -1) for one row or {name}.reshape(-1, 1) for one column."
        )
    if X.dtype.kind not in "biuf":
        cause = "Complex data not supported" if X.dtype.kind == "c" else f"Got {X.dtype}"
        raise ValueError(f"{cause}: {name} must hold booleans, integers or floats.")
    if X.format != "csr":
        X = _convert(X, n_jobs, name)
    data, indices, indptr, flags = _checked_arrays(X, X.shape, n_jobs, name)
    if not flags & csr_scan.UNSORTED:
        return data, indices, indptr
    own = wrap_arrays(sparse.csr_array, _summable(data), indices.copy(), indptr.copy(), X.shape)
    own.sum_duplicates()
    return own.data, own.indices, own.indptr


def read_sparse(X: Any, keep_zeros: bool, n_jobs: int | None, name: str) -> tuple[Csr, bool]:
    """Canonical float CSR, and whether all of it is finite."""
    data, indices, indptr = canonical_arrays(X, n_jobs, name)
    if data.dtype not in _FLOAT_TYPES:
        data = data.astype(np.float32 if data.dtype.char in "ef" else np.float64)
    flags = csr_scan.scan_values(data, thread_count(n_jobs, len(data)))
    if flags & csr_scan.HAS_ZERO and not keep_zeros:
        kept = np.flatnonzero(data)
        data, indices = data[kept], indices[kept]
        indptr = np.searchsorted(kept, indptr).astype(indptr.dtype)
        flags = csr_scan.scan_values(data, thread_count(n_jobs, len(data)))
    shape = (int(X.shape[0]), int(X.shape[1]))
    csr = Csr(data, indices, indptr, shape, binary=not flags & csr_scan.NOT_ONE)
    return csr, not flags & csr_scan.NOT_FINITE


def _broken(name: str, cause: str) -> ValueError:
    return ValueError(
        f"{name} is a broken sparse matrix: {cause}. Rebuild it from sound arrays, with a shape "
        "that holds every index."
    )


def _plain(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    if array.flags.c_contiguous and array.flags.aligned and (dtype is None or array.dtype == dtype):
        return array
    return np.array(array, dtype=dtype, order="C")


def _summable(data: np.ndarray) -> np.ndarray:
    """A copy in which adding up duplicates does not wrap around."""
    if data.dtype.kind in "iu" and data.itemsize < 8:
        return data.astype(np.int64)
    return data.astype(np.float32 if data.dtype.char == "e" else data.dtype.newbyteorder("="))


def _checked_arrays(
    X: Any, shape: tuple[int, int], n_jobs: int | None, name: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The arrays of a CSR, CSC or BSR matrix and their flags; `shape` has the indptr axis first."""
    data, indices, indptr = np.asarray(X.data), np.asarray(X.indices), np.asarray(X.indptr)
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        raise _broken(name, "indices and indptr must be integers")
    if indptr.shape != (shape[0] + 1,) or indices.ndim != 1:
        raise _broken(name, f"indptr has shape {indptr.shape}, not ({shape[0] + 1},)")
    if data.ndim != (3 if X.format == "bsr" else 1):
        raise _broken(name, f"data has shape {data.shape}")
    nnz = int(indptr[-1])
    if indptr[0] != 0 or not 0 <= nnz <= min(len(data), len(indices)):
        raise _broken(name, "indptr must run from 0 to the number of entries in data and indices")
    usable = indices.dtype == indptr.dtype and indices.dtype in INDEX_TYPES
    index = indices.dtype if usable and index_dtype(*shape) is np.int32 else INDEX_TYPES[1]
    if nnz != len(data) or nnz != len(indices):
        data, indices = data[:nnz], indices[:nnz]
    indices, indptr = _plain(indices, index), _plain(indptr, index)
    flags = csr_scan.scan_structure(indptr, indices, shape[1], thread_count(n_jobs, nnz))
    line = "column" if X.format == "csc" else "row"
    if flags & csr_scan.BAD_INDPTR:
        raise _broken(name, f"indptr decreases at {line} {np.argmax(indptr[1:] < indptr[:-1])}")
    if flags & csr_scan.BAD_INDEX:
        entry = np.argmax((indices < 0) | (indices >= shape[1]))
        at = np.searchsorted(indptr, entry, side="right") - 1
        raise _broken(
            name, f"index {indices[entry]} in {line} {at} is out of range (0 to {shape[1] - 1})"
        )
    return _plain(data), indices, indptr, flags


def _convert(X: Any, n_jobs: int | None, name: str) -> Any:
    """CSR from another format. SciPy's converters trust their input, so it is checked first."""
    if X.format == "csc":
        data, indices, indptr, _ = _checked_arrays(X, X.shape[::-1], n_jobs, name)
        return wrap_arrays(sparse.csc_array, data, indices, indptr, X.shape).tocsr()
    if X.format == "bsr":
        height, width = X.blocksize
        _checked_arrays(X, (X.shape[0] // height, X.shape[1] // width), n_jobs, name)
    if X.format == "coo":
        for axis, positions, size in zip(("row", "column"), X.coords, X.shape, strict=True):
            if positions.shape != X.data.shape:
                raise _broken(name, f"it has {len(X.data)} values and {len(positions)} {axis}s")
            if len(positions) and not 0 <= positions.min() <= positions.max() < size:
                raise _broken(name, f"a {axis} index is out of range (0 to {size - 1})")
        X = sparse.coo_array((_summable(X.data), X.coords), shape=X.shape)
    return X.tocsr()
