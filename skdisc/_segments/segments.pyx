"""Reduces a table's rows over each segment of a list of ids."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from skdisc._core.arrays cimport has_type, pointer
from skdisc._core.machine cimport thread_number
from skdisc._segments.reducers cimport Bags, reduce_bag

cnp.import_array()


cpdef enum:
    BAD_ID = 1
    OVERFLOW = 2


cdef enum:
    BLOCK = 64  # segments whose ids are checked together, and then are in the cache


cdef inline int64_t start_of(const void* starts, bint is_int64, int64_t i) noexcept nogil:
    return (<int64_t*>starts)[i] if is_int64 else (<int32_t*>starts)[i]


cdef bint ids_are_below(const Bags* bags, int64_t start, int64_t stop, int64_t n) noexcept nogil:
    """An id is in range if neither it nor n - 1 - id has its sign bit set."""
    cdef uint64_t signs64 = 0, top64 = n - 1
    cdef uint32_t signs32 = 0, top32 = <uint32_t>min(n - 1, 0x7FFFFFFF)
    cdef int64_t k
    if bags.ids_are_int64:
        for k in range(start, stop):
            signs64 |= (<uint64_t*>bags.ids)[k] | (top64 - (<uint64_t*>bags.ids)[k])
    else:
        for k in range(start, stop):
            signs32 |= (<uint32_t*>bags.ids)[k] | (top32 - (<uint32_t*>bags.ids)[k])
    return not (signs64 >> 63 or signs32 >> 31)


cdef int reduce_block(
    const Bags* bags, int64_t n_table_rows, const void* starts, bint is_int64, int64_t first,
    int64_t last, char* out, double* scratch,
) noexcept nogil:
    cdef int64_t i, row_bytes = bags.width * (8 if bags.table_is_float64 else 4)
    cdef int64_t start = start_of(starts, is_int64, first)
    cdef int report = 0
    if not ids_are_below(bags, start, start_of(starts, is_int64, last), n_table_rows):
        return BAD_ID
    for i in range(first, last):
        report |= OVERFLOW * reduce_bag(
            bags, start, start_of(starts, is_int64, i + 1), out + i * row_bytes, scratch
        )
        start = start_of(starts, is_int64, i + 1)
    return report


cdef void* either(array, int type64, int type32, int64_t size, bint* is_64_bit) except NULL:
    is_64_bit[0] = has_type(<cnp.ndarray?>array, type64)
    return pointer(array, type64 if is_64_bit[0] else type32, size)


def reduce_segments(table, ids, starts, weights, int reducer, out, scratch, int simd):
    """`starts` is sound; the ids are checked here. Each row of `scratch` serves a thread."""
    cdef Bags bags
    cdef bint starts_are_int64
    cdef int64_t block, n_table_rows = table.shape[0], n = len(starts) - 1
    cdef int64_t room = scratch.shape[1]
    cdef int report = 0, n_threads = scratch.shape[0]
    bags.width = bags.stride = table.shape[1]
    bags.n_ids, bags.reducer, bags.simd = starts[n], reducer, simd
    bags.table = either(table, cnp.NPY_FLOAT64, cnp.NPY_FLOAT32, 0, &bags.table_is_float64)
    bags.ids = either(ids, cnp.NPY_INT64, cnp.NPY_INT32, bags.n_ids, &bags.ids_are_int64)
    bags.weights, bags.weights_are_float64 = NULL, False
    if weights is not None:
        bags.weights = either(
            weights, cnp.NPY_FLOAT64, cnp.NPY_FLOAT32, bags.n_ids, &bags.weights_are_float64
        )
    cdef void* bounds = either(starts, cnp.NPY_INT64, cnp.NPY_INT32, 1, &starts_are_int64)
    cdef char* result = <char*>pointer(
        out, cnp.NPY_FLOAT64 if bags.table_is_float64 else cnp.NPY_FLOAT32, n * bags.width
    )
    cdef double* sums = <double*>pointer(scratch, cnp.NPY_FLOAT64, n_threads * bags.width)
    for block in prange(
        (n + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads, schedule="guided"
    ):
        report |= reduce_block(
            &bags, n_table_rows, bounds, starts_are_int64, block * BLOCK,
            min(block * BLOCK + BLOCK, n), result, sums + thread_number() * room,
        )
    return report
