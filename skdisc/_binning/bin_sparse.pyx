"""Bins a sparse matrix. Neighbouring entries lie in different columns, so each has its own tree."""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from skdisc._binning.bin_plan cimport (
    UNTIDY,
    BinPlan,
    Plan,
    depth_of,
    find_calibrated,
    pass_through,
    table_of,
    tree_of,
)
from skdisc._binning.bin_search cimport (
    TREES_AHEAD,
    BinTable,
    bin_of,
    descend,
    load_keys,
    refine,
    search_each,
)
from skdisc._core.arrays cimport (
    Csr,
    column_at,
    csr_of,
    fill_ones,
    pointer,
    row_start,
    set_column,
    set_value,
    value_at,
)
from skdisc._core.machine cimport prefetch, share_start

cnp.import_array()


cdef enum:
    BLOCK_ROWS = 512  # after an entry without a bin, rows go one by one until the next block
    CHUNK = 512  # entries that are searched together, to overlap their cache misses

cdef enum:  # in place of an id
    NOT_CALIBRATED = -1
    DROPPED = -2  # NaN, where `bin_ids` has no id for it


cdef inline int64_t find_trees(
    const Plan* plan, const Csr* rows, int64_t first, int n, int64_t* calibrated,
    const float** trees,
) noexcept nogil:
    """The calibrated columns and trees of n stored entries. Negative if any is not calibrated."""
    cdef const int32_t* columns = <int32_t*>rows.indices + first
    cdef int32_t outside = 0, last = <int32_t>min(plan.n_calibrated - 1, 0x7FFFFFFF)
    cdef int64_t i, signs = 0
    if plan.gapless and plan.depth >= 0 and not rows.is_int64:  # this loop vectorises
        for i in range(n):
            outside |= last - columns[i]
            calibrated[i] = columns[i]
            trees[i] = <float*>(<size_t>plan.trees + (<size_t>columns[i] << (plan.depth + 2)))
        if outside >= 0:
            return 0
    for i in range(n):
        calibrated[i] = find_calibrated(plan, column_at(rows, first + i))
        signs |= calibrated[i]
        trees[i] = tree_of(plan, calibrated[i]) if calibrated[i] >= 0 else plan.trees
    return signs


cdef bint search_entries(
    const Plan* shared, const Csr* source, int64_t first, int n, int64_t* calibrated,
    int64_t* ids, int simd,
) noexcept nogil:
    """The calibrated columns and ids of n stored entries. Returns whether each has a bin."""
    # Copies, so that the compiler keeps their fields in registers.
    cdef Plan local_plan = shared[0]
    cdef Csr rows = source[0]
    cdef const Plan* plan = &local_plan
    cdef const float* trees[CHUNK + TREES_AHEAD]
    cdef float[CHUNK] keys
    cdef int32_t[CHUNK] found
    cdef int any_nan = 0
    cdef int64_t i, signs, item_size = 8 if rows.is_float64 else 4
    cdef double value
    cdef BinTable table
    cdef int64_t[TREES_AHEAD] next_calibrated
    cdef int n_next = <int>min(<int64_t>TREES_AHEAD, row_start(&rows, rows.n_rows) - first - n)
    signs = find_trees(plan, &rows, first, n, calibrated, trees)
    find_trees(plan, &rows, first + n, n_next, next_calibrated, trees + n)
    for i in range(n + n_next, n + TREES_AHEAD):
        trees[i] = plan.trees
    load_keys(<char*>rows.data + first * item_size, item_size, rows.is_float64, n, keys)
    if plan.depth >= 0:
        search_each(trees, plan.depth, keys, n, found, simd)
    for i in range(n if plan.depth < 0 else 0):
        prefetch(trees[i + TREES_AHEAD])
        found[i] = (
            descend(trees[i], depth_of(plan, calibrated[i]), keys[i]) if calibrated[i] >= 0 else 0
        )
    for i in range(n):
        any_nan |= keys[i] != keys[i]
    for i in range(n):
        ids[i] = <uint64_t><uint32_t>calibrated[i] * <uint32_t>plan.stride + found[i]
    if not (signs < 0 or any_nan or plan.is_float64 or plan.n_special or plan.bin_ids):
        return True
    for i in range(n):
        if calibrated[i] < 0:
            ids[i] = NOT_CALIBRATED
            continue
        value = value_at(&rows, first + i)
        table = table_of(plan, calibrated[i])
        found[i] = refine(&table, value, found[i])
        if not plan.bin_ids:
            ids[i] = calibrated[i] * plan.stride + found[i]
        elif value == value:
            ids[i] = plan.bin_ids[plan.offsets[calibrated[i]] + found[i]]
        else:
            ids[i] = DROPPED
    return signs >= 0 and not plan.bin_ids


cdef int64_t bin_in_place(
    const Plan* plan, const Csr* rows, const Csr* target, int64_t k, int64_t stop, int simd
) noexcept nogil:
    """Bin entries from k on, regardless of rows, until one has no bin. Returns how far it got."""
    cdef Csr out = target[0]
    cdef int64_t[CHUNK] calibrated
    cdef int64_t[CHUNK] ids
    cdef int i, n
    while k < stop:
        n = <int>min(CHUNK, stop - k)
        if not search_entries(plan, rows, k, n, calibrated, ids, simd):
            break
        for i in range(n):
            set_column(&out, k + i, ids[i])
        fill_ones(&out, k, k + n)
        k += n
    return k


cdef int fill_sparse_share(
    const Plan* plan, const Csr* rows, const Csr* out, int64_t first, int64_t last,
    const int64_t* zero_ids, int simd,
) noexcept nogil:
    cdef int64_t stop, done
    cdef int report = 0
    while first < last:
        stop = min(first + BLOCK_ROWS, last)
        if not (zero_ids or plan.keep_inputs or plan.bin_ids):  # then entry k becomes entry k
            done = bin_in_place(
                plan, rows, out, row_start(rows, first), row_start(rows, stop), simd
            )
            while first < stop and row_start(rows, first + 1) <= done:
                first += 1
        report |= fill_sparse_rows(plan, rows, out, first, stop, zero_ids, simd)
        first = stop
    return report


cdef int fill_sparse_rows(
    const Plan* plan, const Csr* source, const Csr* target, int64_t first, int64_t last,
    const int64_t* zero_ids, int simd,
) noexcept nogil:
    """Bins are written from a row's front and the rest from its back, then turned round."""
    cdef Csr rows = source[0], out = target[0]
    cdef int64_t[CHUNK] calibrated
    cdef int64_t[CHUNK] ids
    cdef int64_t row, k, i, j, front, back, end, column
    cdef int64_t chunk = row_start(&rows, first), chunk_end = chunk, stop = row_start(&rows, last)
    cdef int report = UNTIDY if plan.bin_ids or plan.mix else 0
    cdef bint keep_inputs = plan.keep_inputs
    cdef double value
    for row in range(first, last):
        front = row_start(&out, row)
        back = end = row_start(&out, row + 1)
        fill_ones(&out, front, end)
        if zero_ids:
            for i in range(plan.n_calibrated):
                set_column(&out, front + i, zero_ids[i])
        for k in range(row_start(&rows, row), row_start(&rows, row + 1)):
            if k == chunk_end:
                chunk, chunk_end = k, min(k + CHUNK, stop)
                search_entries(plan, &rows, chunk, <int>(chunk_end - chunk), calibrated, ids, simd)
            i = k - chunk
            if ids[i] >= 0 and zero_ids:
                set_column(&out, front + calibrated[i], ids[i])
            elif ids[i] >= 0:
                set_column(&out, front, ids[i])
                front += 1
            elif ids[i] == DROPPED:
                set_column(&out, front, 0)
                set_value(&out, front, 0)
                front += 1
            if keep_inputs or ids[i] == NOT_CALIBRATED:
                back -= 1
                report |= pass_through(plan, &out, back, column_at(&rows, k), value_at(&rows, k))
        i, j = back, end - 1
        while i < j:
            column, value = column_at(&out, i), value_at(&out, i)
            set_column(&out, i, column_at(&out, j))
            set_value(&out, i, value_at(&out, j))
            set_column(&out, j, column)
            set_value(&out, j, value)
            i, j = i + 1, j - 1
    return report


cdef int64_t count_row(const Plan* plan, const Csr* rows, int64_t row) noexcept nogil:
    cdef int64_t k, count = 0
    for k in range(row_start(rows, row), row_start(rows, row + 1)):
        count += find_calibrated(plan, column_at(rows, k)) >= 0
    return count


def count_calibrated(BinPlan bins not None, csr, counts, int n_threads):
    """Each row's stored entries in calibrated columns."""
    cdef Csr rows = csr_of(csr)
    cdef int64_t* out = <int64_t*>pointer(counts, cnp.NPY_INT64, rows.n_rows)
    cdef int64_t row
    for row in prange(rows.n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        out[row] = count_row(&bins.plan, &rows, row)


def fill_sparse(BinPlan bins not None, csr, result, bint fill_zeros, int simd, int n_threads):
    """`fill_zeros` gives every calibrated column an entry in every row. Returns a report."""
    cdef Csr rows = csr_of(csr), out = csr_of(result)
    cdef int64_t* zero_ids = NULL
    cdef int64_t calibrated
    cdef BinTable table
    cdef int part, report = 0
    if fill_zeros:
        zero_id_array = np.empty(bins.plan.n_calibrated, np.int64)
        zero_ids = <int64_t*>pointer(zero_id_array, cnp.NPY_INT64, 0)
        for calibrated in range(bins.plan.n_calibrated):
            table = table_of(&bins.plan, calibrated)
            zero_ids[calibrated] = calibrated * bins.plan.stride + bin_of(&table, 0)
    for part in prange(n_threads, nogil=True, num_threads=n_threads):
        report |= fill_sparse_share(
            &bins.plan, &rows, &out, share_start(rows.n_rows, part, n_threads),
            share_start(rows.n_rows, part + 1, n_threads), zero_ids, simd,
        )
    return report
