"""Bins a sparse matrix. Neighbouring entries lie in different columns, so each has its own tree."""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from skdisc._binning.bin_plan cimport (
    UNTIDY,
    BinPlan,
    BinRules,
    depth_of,
    find_calibrated,
    pass_through,
    table_of,
    tree_of,
)
from skdisc._binning.bin_search cimport (
    TREES_AHEAD,
    BinTable,
    Streams,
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
    CHUNK = 1024  # entries that are searched together, to overlap their cache misses

cdef enum:  # in place of an id
    NOT_CALIBRATED = -1
    DROPPED = -2  # NaN, where `bin_ids` has no id for it


cdef struct Searched:  # a chunk of stored entries
    const int32_t* calibrated  # each one's number, or -1; the input's own indices, or `numbers`
    int32_t[CHUNK + TREES_AHEAD] numbers
    int32_t[CHUNK] found


cdef inline bint find_numbers(
    const BinRules* plan, const Csr* rows, int64_t first, int n, Searched* chunk
) noexcept nogil:
    """Number n entries, and TREES_AHEAD more. Returns whether they are all calibrated."""
    cdef const int32_t* columns = <int32_t*>rows.indices + first
    cdef int32_t signs = 0, last = <int32_t>min(plan.n_calibrated - 1, 0x7FFFFFFF)
    cdef int i, n_stored = <int>min(<int64_t>n + TREES_AHEAD, row_start(rows, rows.n_rows) - first)
    if plan.gapless and not rows.is_int64 and n_stored == n + TREES_AHEAD:
        for i in range(n_stored):
            signs |= last - columns[i]
        if signs >= 0:
            chunk.calibrated = columns
            return True
    chunk.calibrated, signs = chunk.numbers, 0
    for i in range(n_stored):
        chunk.numbers[i] = <int32_t>find_calibrated(plan, column_at(rows, first + i))
        signs |= chunk.numbers[i]
    for i in range(n_stored, n + TREES_AHEAD):
        chunk.numbers[i] = 0
    return signs >= 0


cdef bint search_entries(
    const BinRules* shared, const Csr* source, int64_t first, int n, Searched* chunk,
    const Csr* out, int simd,
) noexcept nogil:
    """Search the trees of n stored entries. Returns whether that alone gives each one's id."""
    # Copies, so that the compiler keeps their fields in registers.
    cdef BinRules local_plan = shared[0]
    cdef Csr rows = source[0]
    cdef const BinRules* plan = &local_plan
    cdef float[CHUNK] rounded
    cdef int32_t[CHUNK + TREES_AHEAD] clipped
    cdef const float* keys = <float*>rows.data + first
    cdef int i, any_nan = 0
    cdef bint all_calibrated = find_numbers(plan, &rows, first, n, chunk)
    cdef const int32_t* numbers = chunk.calibrated
    if not all_calibrated:  # those without a tree search the first, in vain
        for i in range(n + TREES_AHEAD):
            clipped[i] = max(numbers[i], 0)
        numbers = clipped
    if rows.is_float64:
        load_keys(<char*>rows.data + 8 * first, 8, True, n, rounded)
        keys = rounded
    cdef Streams streams  # the next chunk's input, and the output if it is written in place
    streams.at[0] = <char*>rows.indices + (first + n + TREES_AHEAD) * (8 if rows.is_int64 else 4)
    streams.at[1] = <char*>rows.data + (first + n) * (8 if rows.is_float64 else 4)
    streams.at[2] = <char*>out.indices + first * (8 if out.is_int64 else 4)
    streams.at[3] = <char*>out.data + first * (8 if out.is_float64 else 4)
    if plan.depth >= 0:
        search_each(plan.trees, plan.depth, numbers, keys, n, chunk.found, &streams, simd)
    for i in range(n if plan.depth < 0 else 0):
        prefetch(tree_of(plan, numbers[i + TREES_AHEAD]))
        chunk.found[i] = descend(tree_of(plan, numbers[i]), depth_of(plan, numbers[i]), keys[i])
    for i in range(n):
        any_nan |= keys[i] != keys[i]
    return all_calibrated and not (any_nan or plan.is_float64 or plan.n_special or plan.bin_ids)


cdef bint find_ids(
    const BinRules* shared, const Csr* source, int64_t first, int n, const Searched* chunk,
    bint exact, int64_t* ids,
) noexcept nogil:
    """`exact` is what `search_entries` returned. Returns whether each entry has a bin."""
    cdef BinRules local_plan = shared[0]
    cdef Csr rows = source[0]
    cdef const BinRules* plan = &local_plan
    cdef const int32_t* calibrated = chunk.calibrated
    cdef int32_t i, found, signs = 0
    cdef double value
    cdef BinTable table
    if exact:
        for i in range(n):
            ids[i] = <uint64_t><uint32_t>calibrated[i] * <uint32_t>plan.stride + chunk.found[i]
        return True
    for i in range(n):
        signs |= calibrated[i]
        if calibrated[i] < 0:
            ids[i] = NOT_CALIBRATED
            continue
        value = value_at(&rows, first + i)
        table = table_of(plan, calibrated[i])
        found = refine(&table, value, chunk.found[i])
        if not plan.bin_ids:
            ids[i] = calibrated[i] * plan.stride + found
        elif value == value:
            ids[i] = plan.bin_ids[plan.offsets[calibrated[i]] + found]
        else:
            ids[i] = DROPPED
    return signs >= 0 and not plan.bin_ids


cdef int64_t bin_in_place(
    const BinRules* plan, const Csr* rows, const Csr* target, int64_t k, int64_t stop, int simd
) noexcept nogil:
    """Bin entries from k on, regardless of rows, until one has no bin. Returns how far it got."""
    cdef Csr out = target[0]
    cdef Searched chunk
    cdef int64_t[CHUNK] ids
    cdef const int32_t* calibrated
    cdef int32_t stride = <int32_t>plan.stride
    cdef int i, n
    cdef bint exact
    while k < stop:
        n = <int>min(CHUNK, stop - k)
        exact = search_entries(plan, rows, k, n, &chunk, &out, simd)
        if exact and not out.is_int64:
            calibrated = chunk.calibrated
            for i in range(n):
                (<int32_t*>out.indices)[k + i] = calibrated[i] * stride + chunk.found[i]
        elif find_ids(plan, rows, k, n, &chunk, exact, ids):
            for i in range(n):
                set_column(&out, k + i, ids[i])
        else:
            break
        fill_ones(&out, k, k + n)
        k += n
    return k


cdef int fill_sparse_share(
    const BinRules* plan, const Csr* rows, const Csr* out, int64_t first, int64_t last,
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
    const BinRules* plan, const Csr* source, const Csr* target, int64_t first, int64_t last,
    const int64_t* zero_ids, int simd,
) noexcept nogil:
    """Bins are written from a row's front and the rest from its back, then turned round."""
    cdef Csr rows = source[0], out = target[0]
    cdef Searched searched
    cdef int64_t[CHUNK] ids
    cdef int64_t row, k, i, j, front, back, end, column
    cdef int64_t chunk = row_start(&rows, first), chunk_end = chunk, stop = row_start(&rows, last)
    cdef int report = UNTIDY if plan.bin_ids or plan.mix else 0
    cdef int n
    cdef bint exact, keep_inputs = plan.keep_inputs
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
                n = <int>(chunk_end - chunk)
                exact = search_entries(plan, &rows, chunk, n, &searched, &out, simd)
                find_ids(plan, &rows, chunk, n, &searched, exact, ids)
            i = k - chunk
            if ids[i] >= 0 and zero_ids:
                set_column(&out, front + searched.calibrated[i], ids[i])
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


cdef int64_t count_row(const BinRules* plan, const Csr* rows, int64_t row) noexcept nogil:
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
