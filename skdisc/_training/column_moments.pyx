"""What training needs to know about the columns: how often each is stored, and how large."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint16_t

import numpy as np

from skdisc._core.arrays cimport Csr, column_at, pointer, row_start, value_at
from skdisc._training.examples cimport Examples, examples_of, weight_of
from skdisc._core.machine cimport prefetch, share_start

cnp.import_array()


cdef enum:
    ENTRIES_AHEAD = 1024  # the processor does not look far enough ahead by itself


cdef inline void count_row(const Csr* X, int64_t row, double* counts) noexcept nogil:
    cdef int64_t k
    for k in range(row_start(X, row), row_start(X, row + 1)):
        counts[column_at(X, k)] += 1


cdef void count_share(
    const Examples* data, int64_t first, int64_t last, uint16_t* counts
) noexcept nogil:
    cdef Csr X = data.X
    cdef int64_t row, k, end, a, b, c, d, position = first
    cdef int index_size = 8 if X.is_int64 else 4
    while position < last:
        row = data.order[position]
        k = row_start(&X, row)
        while position < last and data.order[position] == row:  # neighbours make one flat loop
            position, row = position + 1, row + 1
        end = row_start(&X, row)
        while k + 4 <= end:
            prefetch(<char*>X.indices + (k + ENTRIES_AHEAD) * index_size)
            a, b = column_at(&X, k), column_at(&X, k + 1)
            c, d = column_at(&X, k + 2), column_at(&X, k + 3)
            counts[a] += 1
            counts[b] += 1
            counts[c] += 1
            counts[d] += 1
            k += 4
        for k in range(k, end):
            counts[column_at(&X, k)] += 1


cdef count_narrow(const Examples* data, double* out, int n_threads):
    """Counts of at most 65,535 rows fit in a quarter of the cache that doubles need."""
    cdef int64_t column, width = data.X.n_cols
    narrow = np.zeros((n_threads, width), np.uint16)
    cdef uint16_t* counts = <uint16_t*>pointer(narrow, cnp.NPY_UINT16, 0)
    cdef int part
    for part in prange(n_threads, nogil=True, num_threads=n_threads):
        count_share(
            data, share_start(data.size, part, n_threads),
            share_start(data.size, part + 1, n_threads), counts + part * width,
        )
    for part in range(n_threads):
        for column in range(width):
            out[column] += counts[part * width + column]


cdef inline void measure_row(const Csr* X, int64_t row, double* moments) noexcept nogil:
    cdef int64_t k
    cdef double* own
    cdef double value
    for k in range(row_start(X, row), row_start(X, row + 1)):
        own = moments + 4 * column_at(X, k)
        value = value_at(X, k)
        if own[0] == 0:
            own[1] = value
        value -= own[1]
        own[0] += 1
        own[2] += value
        own[3] += value * value


def accumulate(batch, moments, int n_threads=1):
    """Add the batch's rows to `moments`, which has a row per column.

    That is a count alone, or a count, the first value, and the sum and the sum of squares of the
    differences from it, which stay accurate for a column far from zero.
    """
    cdef Examples data = examples_of(batch, 1)
    cdef bint counts_only = moments.shape[1] == 1
    cdef double* out = <double*>pointer(
        moments, cnp.NPY_FLOAT64, data.X.n_cols * (1 if counts_only else 4)
    )
    cdef int64_t position, later, k
    cdef double n_entries = <double>batch.X.nnz * data.size / max(data.X.n_rows, 1)
    if counts_only and data.size <= 0xFFFF and data.X.n_cols <= n_entries:
        count_narrow(&data, out, <int>min(n_threads, n_entries / data.X.n_cols))
        return
    with nogil:
        for position in range(data.size):
            if counts_only:
                count_row(&data.X, data.order[position], out)
            else:
                later = data.order[min(position + 2, data.size - 1)]
                for k in range(row_start(&data.X, later), row_start(&data.X, later + 1)):
                    prefetch(out + 4 * column_at(&data.X, k))
                measure_row(&data.X, data.order[position], out)


def largest_norm(batch, scaling):
    """The largest weighted squared norm of a scaled row, counting 1 for the intercept."""
    cdef Examples data = examples_of(batch, 1)
    cdef bint scaled = scaling is not None
    cdef bint is_float64 = scaled and scaling.itemsize == 8
    cdef void* table = NULL
    if scaled:
        table = pointer(
            scaling, cnp.NPY_FLOAT64 if is_float64 else cnp.NPY_FLOAT32, 2 * data.X.n_cols
        )
    cdef int64_t position, row, k, at
    cdef double value = 1, norm, largest = 0
    with nogil:
        for position in range(data.size):
            row = data.order[position]
            norm = 1
            for k in range(row_start(&data.X, row), row_start(&data.X, row + 1)):
                at = 2 * column_at(&data.X, k)
                if is_float64:
                    value = (value_at(&data.X, k) - (<double*>table)[at + 1]) / (<double*>table)[at]
                elif scaled:
                    value = (value_at(&data.X, k) - (<float*>table)[at + 1]) / (<float*>table)[at]
                norm += value * value
            largest = max(largest, norm * weight_of(&data, row))
    return largest
