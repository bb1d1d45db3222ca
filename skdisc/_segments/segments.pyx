"""Reduces a table's rows over each segment of a list of ids."""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from skdisc._core.arrays cimport has_type, pointer
from skdisc._core.machine cimport thread_number
from skdisc._segments.reducers cimport (
    Bags,
    Floats,
    Integers,
    reduce_bag_float32,
    reduce_bag_float64,
)

cnp.import_array()


cpdef enum:
    BAD_ID = 1
    OVERFLOW = 2


cdef enum:
    BLOCK = 64  # segments whose ids are checked together, and then are in the cache


cdef inline int64_t start_of(Integers starts, bint is_int64, int64_t i) noexcept nogil:
    return starts.int64[i] if is_int64 else starts.int32[i]


cdef bint ids_are_below(const Bags* bags, int64_t start, int64_t stop, int64_t n) noexcept nogil:
    """An id is in range if neither it nor n - 1 - id has its sign bit set."""
    cdef uint64_t signs64 = 0, top64 = n - 1
    cdef uint32_t signs32 = 0, top32 = <uint32_t>min(n - 1, 0x7FFFFFFF)
    cdef int64_t k
    if bags.ids_are_int64:
        for k in range(start, stop):
            signs64 |= <uint64_t>bags.ids.int64[k] | (top64 - <uint64_t>bags.ids.int64[k])
    else:
        for k in range(start, stop):
            signs32 |= <uint32_t>bags.ids.int32[k] | (top32 - <uint32_t>bags.ids.int32[k])
    return not (signs64 >> 63 or signs32 >> 31)


cdef int reduce_block(
    const Bags* bags, int64_t n_table_rows, Integers starts, bint is_int64, int64_t first,
    int64_t last, char* out, double* scratch,
) noexcept nogil:
    cdef int64_t i, stop, start = start_of(starts, is_int64, first)
    cdef bint overflows = False
    if not ids_are_below(bags, start, start_of(starts, is_int64, last), n_table_rows):
        return BAD_ID
    for i in range(first, last):
        stop = start_of(starts, is_int64, i + 1)
        if bags.table_is_float64:
            overflows |= reduce_bag_float64(
                bags, start, stop, <double*>out + i * bags.width, scratch
            )
        else:
            overflows |= reduce_bag_float32(
                bags, start, stop, <float*>out + i * bags.width, scratch
            )
        start = stop
    return OVERFLOW if overflows else 0


cdef bint point_to_floats(Floats* floats, cnp.ndarray array, int64_t size) except -1:
    """Returns whether they are float64."""
    if has_type(array, cnp.NPY_FLOAT64):
        floats.float64 = <double*>pointer(array, cnp.NPY_FLOAT64, size)
        return True
    floats.float32 = <float*>pointer(array, cnp.NPY_FLOAT32, size)
    return False


cdef bint point_to_integers(Integers* integers, cnp.ndarray array, int64_t size) except -1:
    """Returns whether they are int64."""
    if has_type(array, cnp.NPY_INT64):
        integers.int64 = <int64_t*>pointer(array, cnp.NPY_INT64, size)
        return True
    integers.int32 = <int32_t*>pointer(array, cnp.NPY_INT32, size)
    return False


def reduce_segments(table, given, int reducer, out, int simd, int n_threads):
    """Reduce each of the `Bags` to a row of `out`. Their starts are sound; ids are checked here."""
    cdef Bags bags
    cdef Integers starts
    cdef bint starts_are_int64 = point_to_integers(&starts, given.starts, 1)
    cdef int64_t block, n_table_rows = table.shape[0], n = len(given.starts) - 1
    cdef int report = 0
    bags.width = bags.stride = table.shape[1]
    bags.n_ids, bags.reducer, bags.simd = given.starts[n], reducer, simd
    bags.table_is_float64 = point_to_floats(&bags.table, table, 0)
    bags.ids_are_int64 = point_to_integers(&bags.ids, given.ids, bags.n_ids)
    bags.weights.float64, bags.weights_are_float64 = NULL, False
    if given.weights is not None:
        bags.weights_are_float64 = point_to_floats(&bags.weights, given.weights, bags.n_ids)
    cdef char* result = <char*>pointer(
        out, cnp.NPY_FLOAT64 if bags.table_is_float64 else cnp.NPY_FLOAT32, n * bags.width
    )
    cdef int64_t per_thread = bags.width + 8  # keeps threads off each other's cache lines
    scratch = np.empty(n_threads * per_thread)
    cdef double* sums = <double*>pointer(scratch, cnp.NPY_FLOAT64, 0)
    for block in prange(
        (n + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads, schedule="guided"
    ):
        report |= reduce_block(
            &bags, n_table_rows, starts, starts_are_int64, block * BLOCK,
            min(block * BLOCK + BLOCK, n), result, sums + thread_number() * per_thread,
        )
    return report
