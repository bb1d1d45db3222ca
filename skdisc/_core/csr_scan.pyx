"""The one pass that checks a matrix on its way in, and the conversion of dense input."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

from skdisc._core.arrays cimport (
    Grid,
    Csr,
    cell,
    grid_of,
    has_type,
    pointer,
    row_start,
    csr_of,
    set_column,
    set_value,
)
from skdisc._core.machine cimport prefetch, share_start

cnp.import_array()

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef fused value_t:
    float
    double


cpdef enum:
    BAD_INDPTR = 1
    BAD_INDEX = 2
    UNSORTED = 4  # or duplicated
    HAS_ZERO = 8
    NOT_FINITE = 16
    NOT_ONE = 32


cdef enum:
    BLOCK_ROWS = 256  # few enough that their indices stay in the cache
    PIECE = 256  # items between two rounds of prefetches
    BYTES_AHEAD = 4096  # the processor does not look far enough ahead by itself


cdef int structure_flags(
    const index_t* indptr, const index_t* indices, int64_t first, int64_t last,
    int64_t n_entries, index_t top,
) noexcept nogil:
    cdef int64_t row, k, piece, block, stop, start, end
    cdef index_t outside = 0, descents = 0
    cdef int flags = 0
    if indptr[first] < 0 or indptr[last] > n_entries:
        return BAD_INDPTR
    for row in range(first, last):
        outside |= indptr[row] > indptr[row + 1]
    if outside:
        return BAD_INDPTR
    stop = first
    while stop < last:
        block = stop
        stop = min(block + BLOCK_ROWS, last)
        start, end = indptr[block], indptr[stop]
        if start == end:
            continue
        # A flat loop vectorises; the descents that it counts between rows are taken off after.
        outside |= (indices[start] < 0) | (indices[start] > top)
        descents = 0
        for piece in range((end - start + PIECE - 2) // PIECE):
            piece = start + 1 + piece * PIECE
            for k in range(PIECE * <int>sizeof(index_t) // 64):
                prefetch(<char*>(indices + piece) + BYTES_AHEAD + 64 * k)
            for k in range(piece, min(piece + PIECE, end)):
                outside |= (indices[k] < 0) | (indices[k] > top)
                descents += indices[k] <= indices[k - 1]
        for row in range(block + 1, stop):
            k = indptr[row]
            if start < k < indptr[row + 1]:
                descents -= indices[k] <= indices[k - 1]
        if descents:
            flags |= UNSORTED
    return flags | (BAD_INDEX if outside else 0)


cdef int value_flags(const value_t* data, int64_t start, int64_t end) noexcept nogil:
    cdef int64_t k, stop
    cdef int zero = 0, not_finite = 0, not_one = 0
    cdef value_t value, nothing = 0, one = 1
    while start < end:
        stop = min(start + PIECE, end)
        for k in range(PIECE * <int>sizeof(value_t) // 64):
            prefetch(<char*>(data + start) + BYTES_AHEAD + 64 * k)
        for k in range(start, start if not_one else stop):
            not_one |= data[k] != one
        for k in range(start, stop if not_one else start):
            value = data[k]
            zero |= value == nothing
            not_finite |= value - value != nothing
        start = stop
    return zero * HAS_ZERO | not_finite * NOT_FINITE | not_one * NOT_ONE


def scan_structure(indptr, indices, int64_t n_cols, int n_threads):
    """Flags for the index arrays of a compressed matrix, which need not be sound."""
    cdef bint is_int64 = has_type(indices, cnp.NPY_INT64)
    cdef int index_type = cnp.NPY_INT64 if is_int64 else cnp.NPY_INT32
    cdef void* starts = pointer(indptr, index_type, 1)
    cdef void* columns = pointer(indices, index_type, 0)
    cdef int64_t n_rows = len(indptr) - 1, n_entries = len(indices), first, last
    cdef int part, own, flags = 0
    for part in prange(n_threads, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        first = share_start(n_rows, part, n_threads)
        last = share_start(n_rows, part + 1, n_threads)
        if is_int64:
            own = structure_flags(
                <int64_t*>starts, <int64_t*>columns, first, last, n_entries, <int64_t>(n_cols - 1)
            )
        else:
            own = structure_flags(
                <int32_t*>starts, <int32_t*>columns, first, last, n_entries,
                <int32_t>min(n_cols - 1, 0x7FFFFFFF),
            )
        flags |= own  # Cython 3.1 refuses a reduction in each branch
    return flags


def scan_values(data, int n_threads):
    """Flags for a contiguous array of floats."""
    cdef bint is_float64 = has_type(data, cnp.NPY_FLOAT64)
    cdef void* values = pointer(data, cnp.NPY_FLOAT64 if is_float64 else cnp.NPY_FLOAT32, 0)
    cdef int64_t n = len(data), start, end
    cdef int part, own, flags = 0
    for part in prange(n_threads, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        start = share_start(n, part, n_threads)
        end = share_start(n, part + 1, n_threads)
        if is_float64:
            own = value_flags(<double*>values, start, end)
        else:
            own = value_flags(<float*>values, start, end)
        flags |= own
    return flags


cdef inline int64_t count_row(const Grid* grid, int64_t row) noexcept nogil:
    cdef int64_t column, count = 0
    for column in range(grid.n_cols):
        count += cell(grid, row, column) != 0
    return count


def count_nonzero(dense, counts, int n_threads):
    cdef Grid grid = grid_of(dense)
    cdef int64_t* out = <int64_t*>pointer(counts, cnp.NPY_INT64, grid.n_rows)
    cdef int64_t row
    for row in prange(grid.n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        out[row] = count_row(&grid, row)


cdef inline void compress_row(
    const Grid* grid, const Csr* out, int64_t row, bint keep_zeros
) noexcept nogil:
    cdef int64_t column, k = row_start(out, row), end = row_start(out, row + 1)
    cdef double value
    for column in range(grid.n_cols):
        if k == end:
            return
        value = cell(grid, row, column)
        set_column(out, k, column)
        set_value(out, k, value)
        k += keep_zeros | (value != 0)


def compress(dense, csr, bint keep_zeros, int n_threads):
    """Fill the entries of `csr`, whose `indptr` is set, from a dense array."""
    cdef Grid grid = grid_of(dense)
    cdef Csr out = csr_of(csr)
    cdef int64_t row
    for row in prange(grid.n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        compress_row(&grid, &out, row, keep_zeros)
