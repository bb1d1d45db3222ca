"""Turns a matrix's calibrated columns into bins and moves its other columns after them."""

import numpy as np

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from skdisc._core.arrays cimport (
    Grid,
    Csr,
    cell,
    column_at,
    fill_ones,
    grid_of,
    overflows,
    pointer,
    row_start,
    csr_of,
    set_column,
    set_value,
    value_at,
)
from skdisc._binning.bin_search cimport (
    TREES_AHEAD,
    BinTable,
    bin_of,
    build_tree,
    descend,
    load_keys,
    refine,
    refine_run,
    search,
    search_each,
    tree_depth,
)
from skdisc._core.hashing cimport mix64
from skdisc._core.machine cimport prefetch, share_start
from skdisc._core.transpose cimport transpose

cnp.import_array()


cpdef enum:  # what a fill reports
    UNTIDY = 1
    OVERFLOW = 2


cdef enum:
    TILE_ROWS = 128
    TILE_COLUMNS = 16
    BLOCK_ROWS = 512
    CHUNK = 512  # sparse entries that are searched together, to overlap their cache misses
    DROPPED = -2  # in place of an id; -1 is a column that is not calibrated


cdef struct Plan:
    # The k-th calibrated column is "slot" k.
    int64_t n_slots
    const int64_t* columns
    const int64_t* offsets  # of each slot's bins in `lower`
    const double* lower
    const double* special
    int64_t n_special
    int32_t n_bins
    int64_t stride
    const int64_t* bin_ids  # if not NULL, the id of each bin, instead of k * stride + bin
    const int32_t* slot_of  # by column, or by its hash if `hashed`
    uint64_t n_lookup
    bint hashed
    bint gapless  # the slots are the first columns, so no lookup is needed
    const float* trees
    const int64_t* tree_offsets
    int depth  # of every tree, or -1 if they differ
    bint is_float64
    int64_t n_binned  # output columns for bins
    uint64_t n_passed  # output columns after those
    bint keep_inputs
    bint mix


cdef inline int64_t find_slot(const Plan* plan, int64_t column) noexcept nogil:
    cdef uint64_t at
    if plan.gapless:
        return column if column < plan.n_slots else -1
    if not plan.hashed:
        return plan.slot_of[column] if <uint64_t>column < plan.n_lookup else -1
    at = mix64(column) & (plan.n_lookup - 1)
    while plan.slot_of[at] >= 0 and plan.columns[plan.slot_of[at]] != column:
        at = (at + 1) & (plan.n_lookup - 1)
    return plan.slot_of[at]


cdef inline int64_t n_edges(const Plan* plan, int64_t slot) noexcept nogil:
    return plan.offsets[slot + 1] - plan.offsets[slot] - 1


cdef inline BinTable table_of(const Plan* plan, int64_t slot) noexcept nogil:
    return BinTable(
        plan.lower + plan.offsets[slot] + 1, n_edges(plan, slot), plan.special, plan.n_special,
        plan.n_bins,
    )


cdef inline int depth_of(const Plan* plan, int64_t slot) noexcept nogil:
    return plan.depth if plan.depth >= 0 else tree_depth(n_edges(plan, slot))


cdef inline const float* tree_of(const Plan* plan, int64_t slot) noexcept nogil:
    return plan.trees + (slot << plan.depth if plan.depth >= 0 else plan.tree_offsets[slot])


cdef inline int pass_through(
    const Plan* plan, const Csr* out, int64_t k, uint64_t column, double value
) noexcept nogil:
    cdef int report = 0
    if plan.mix:
        column = mix64(column)
    if column >= plan.n_passed:
        report = UNTIDY
        if plan.n_passed & (plan.n_passed - 1):
            column %= plan.n_passed
        else:
            column &= plan.n_passed - 1
    set_column(out, k, plan.n_binned + column)
    set_value(out, k, value if value == value else 0)
    return report | UNTIDY * (value_at(out, k) == 0) | OVERFLOW * overflows(out, value)


cdef inline int64_t find_trees(
    const Plan* plan, const Csr* rows, int64_t first, int n, int64_t* slots, const float** trees
) noexcept nogil:
    """The slots and trees of n stored entries. Negative if any has no slot."""
    cdef const int32_t* narrow = <int32_t*>rows.indices + first
    cdef int32_t outside = 0, top = <int32_t>min(plan.n_slots - 1, 0x7FFFFFFF)
    cdef int64_t i, signs = 0
    if plan.gapless and plan.depth >= 0 and not rows.is_int64:  # this loop vectorises
        for i in range(n):
            outside |= top - narrow[i]
            slots[i] = narrow[i]
            trees[i] = <float*>(<size_t>plan.trees + (<size_t>narrow[i] << (plan.depth + 2)))
        if outside >= 0:
            return 0
    for i in range(n):
        slots[i] = find_slot(plan, column_at(rows, first + i))
        signs |= slots[i]
        trees[i] = tree_of(plan, slots[i]) if slots[i] >= 0 else plan.trees
    return signs


cdef bint search_entries(
    const Plan* shared, const Csr* source, int64_t first, int n, int64_t* slots, int64_t* ids,
    int simd,
) noexcept nogil:
    """The slots and ids of n stored entries. Returns whether each has a bin."""
    cdef Plan own = shared[0]  # copies, so that the compiler keeps their fields in registers
    cdef Csr rows = source[0]
    cdef const Plan* plan = &own
    cdef const float* trees[CHUNK + TREES_AHEAD]
    cdef float[CHUNK] keys
    cdef int32_t[CHUNK] found
    cdef int any_nan = 0
    cdef int64_t i, signs, item_size = 8 if rows.is_float64 else 4
    cdef double value
    cdef BinTable table
    cdef int64_t[TREES_AHEAD] next_slots
    cdef int n_next = <int>min(<int64_t>TREES_AHEAD, row_start(&rows, rows.n_rows) - first - n)
    signs = find_trees(plan, &rows, first, n, slots, trees)
    find_trees(plan, &rows, first + n, n_next, next_slots, trees + n)
    for i in range(n + n_next, n + TREES_AHEAD):
        trees[i] = plan.trees
    load_keys(<char*>rows.data + first * item_size, item_size, rows.is_float64, n, keys)
    if plan.depth >= 0:
        search_each(trees, plan.depth, keys, n, found, simd)
    for i in range(n if plan.depth < 0 else 0):
        prefetch(trees[i + TREES_AHEAD])
        found[i] = descend(trees[i], depth_of(plan, slots[i]), keys[i]) if slots[i] >= 0 else 0
    for i in range(n):
        any_nan |= keys[i] != keys[i]
    for i in range(n):
        ids[i] = <uint64_t><uint32_t>slots[i] * <uint32_t>plan.stride + found[i]
    if not (signs < 0 or any_nan or plan.is_float64 or plan.n_special or plan.bin_ids):
        return True
    for i in range(n):
        if slots[i] < 0:
            ids[i] = -1
            continue
        value = value_at(&rows, first + i)
        table = table_of(plan, slots[i])
        found[i] = refine(&table, value, found[i])
        if not plan.bin_ids:
            ids[i] = slots[i] * plan.stride + found[i]
        elif value == value:
            ids[i] = plan.bin_ids[plan.offsets[slots[i]] + found[i]]
        else:
            ids[i] = DROPPED
    return signs >= 0 and not plan.bin_ids


cdef int64_t bin_in_place(
    const Plan* plan, const Csr* rows, const Csr* target, int64_t k, int64_t stop, int simd
) noexcept nogil:
    """Bin entries from k on, regardless of rows, until one has no bin. Returns how far it got."""
    cdef Csr out = target[0]
    cdef int64_t[CHUNK] slots
    cdef int64_t[CHUNK] ids
    cdef int i, n
    while k < stop:
        n = <int>min(CHUNK, stop - k)
        if not search_entries(plan, rows, k, n, slots, ids, simd):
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
    cdef int64_t[CHUNK] slots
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
            for i in range(plan.n_slots):
                set_column(&out, front + i, zero_ids[i])
        for k in range(row_start(&rows, row), row_start(&rows, row + 1)):
            if k == chunk_end:
                chunk, chunk_end = k, min(k + CHUNK, stop)
                search_entries(plan, &rows, chunk, <int>(chunk_end - chunk), slots, ids, simd)
            i = k - chunk
            if ids[i] >= 0 and zero_ids:
                set_column(&out, front + slots[i], ids[i])
            elif ids[i] >= 0:
                set_column(&out, front, ids[i])
                front += 1
            elif ids[i] == DROPPED:
                set_column(&out, front, 0)
                set_value(&out, front, 0)
                front += 1
            if keep_inputs or ids[i] == -1:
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


cdef int64_t count_calibrated(const Plan* plan, const Csr* rows, int64_t row) noexcept nogil:
    cdef int64_t k, count = 0
    for k in range(row_start(rows, row), row_start(rows, row + 1)):
        count += find_slot(plan, column_at(rows, k)) >= 0
    return count


cdef int64_t count_dense_row(
    const Plan* plan, const Grid* grid, int64_t row, bint skip_zeros
) noexcept nogil:
    cdef int64_t column, count = 0
    cdef bint calibrated
    cdef double value
    for column in range(grid.n_cols):
        value = cell(grid, row, column)
        calibrated = find_slot(plan, column) >= 0
        count += calibrated & ((value != 0) | (not skip_zeros))
        count += (plan.keep_inputs | (not calibrated)) & (value != 0) & (value == value)
    return count


cdef void search_tile(
    const Plan* plan, const Grid* grid, int64_t first, int n, int64_t slot, int n_slots,
    bint add_base, float* keys, int32_t* ids, int simd,
) noexcept nogil:
    """The ids of n rows in `n_slots` slots, column by column."""
    cdef const char* corner = grid.data + first * grid.row_stride
    cdef const char* values
    cdef BinTable table
    cdef int j
    cdef int32_t base
    cdef bint loaded = (
        not grid.is_float64 and grid.col_stride == 4
        and plan.columns[slot + n_slots - 1] - plan.columns[slot] == n_slots - 1
    )
    if loaded:
        transpose(
            corner + 4 * plan.columns[slot], grid.row_stride, keys, 4 * TILE_ROWS, n, n_slots, simd
        )
    for j in range(n_slots):
        values = corner + plan.columns[slot + j] * grid.col_stride
        base = <int32_t>((slot + j) * plan.stride) if add_base else 0
        table = table_of(plan, slot + j)
        if not loaded:
            load_keys(values, grid.row_stride, grid.is_float64, n, keys + j * TILE_ROWS)
        search(
            tree_of(plan, slot + j), depth_of(plan, slot + j), keys + j * TILE_ROWS, n, base,
            plan.n_bins, ids + j * TILE_ROWS, simd,
        )
        refine_run(&table, values, grid.row_stride, grid.is_float64, n, base, ids + j * TILE_ROWS)


cdef int fill_dense_rows(
    const Plan* plan, const Grid* grid, const Csr* out, int64_t first, int64_t last,
    bint skip_zeros, int simd,
) noexcept nogil:
    cdef float[TILE_COLUMNS * TILE_ROWS] keys
    cdef int32_t[TILE_COLUMNS * TILE_ROWS] ids
    cdef int64_t[TILE_ROWS] cursor
    cdef int64_t slot, column
    cdef int i, j, n, n_slots, report = UNTIDY if plan.mix else 0
    cdef double value
    cdef bint passes = plan.keep_inputs or plan.n_slots < grid.n_cols
    cdef bint regular = not (passes or skip_zeros or out.is_int64)
    for i in range(TILE_COLUMNS * TILE_ROWS):
        keys[i] = 0  # the search reads whole vectors
    while first < last:
        n = <int>min(TILE_ROWS, last - first)
        for i in range(n):
            cursor[i] = row_start(out, first + i)
        fill_ones(out, cursor[0], row_start(out, first + n))
        slot = 0
        while slot < plan.n_slots:
            n_slots = <int>min(TILE_COLUMNS, plan.n_slots - slot)
            search_tile(plan, grid, first, n, slot, n_slots, regular, keys, ids, simd)
            if regular:
                transpose(
                    ids, 4 * TILE_ROWS, <int32_t*>out.indices + cursor[0] + slot, 4 * plan.n_slots,
                    n_slots, n, simd,
                )
            for i in range(0 if regular else n):
                for j in range(n_slots):
                    if not skip_zeros or cell(grid, first + i, plan.columns[slot + j]) != 0:
                        column = (slot + j) * plan.stride + ids[j * TILE_ROWS + i]
                        set_column(out, cursor[i], column)
                        cursor[i] += 1
            slot += n_slots
        for i in range(n if passes else 0):
            for column in range(grid.n_cols):
                value = cell(grid, first + i, column)
                if value != 0 and value == value and (
                    plan.keep_inputs or find_slot(plan, column) < 0
                ):
                    report |= pass_through(plan, out, cursor[i], column, value)
                    cursor[i] += 1
        first += n
    return report


@cython.final
cdef class BinPlan:
    """Search tables for input of one precision. The caller has checked the arrays' contents."""

    cdef Plan plan
    cdef list arrays

    def __init__(
        self, columns, offsets, lower, special, bin_ids, int32_t n_bins, int64_t n_binned,
        uint64_t n_passed, bint keep_inputs, bint mix, bint is_float64,
    ):
        cdef Plan* plan = &self.plan
        self.arrays = []
        plan.n_slots, plan.n_special = len(columns), len(special)
        plan.columns = <int64_t*>self.hold(columns, cnp.NPY_INT64, 0)
        plan.offsets = <int64_t*>self.hold(offsets, cnp.NPY_INT64, plan.n_slots + 1)
        plan.lower = <double*>self.hold(lower, cnp.NPY_FLOAT64, plan.offsets[plan.n_slots])
        plan.special = <double*>self.hold(special, cnp.NPY_FLOAT64, 0)
        if bin_ids is not None:
            plan.bin_ids = <int64_t*>self.hold(bin_ids, cnp.NPY_INT64, len(lower))
        plan.n_bins, plan.stride = n_bins, n_bins + 1 + plan.n_special
        plan.n_binned, plan.n_passed = n_binned, n_passed
        plan.keep_inputs, plan.mix, plan.is_float64 = keep_inputs, mix, is_float64
        self.index_columns()
        self.build_trees()

    cdef void* hold(self, array, int type_number, int64_t size) except NULL:
        self.arrays.append(array)
        return pointer(array, type_number, size)

    cdef index_columns(self):
        cdef Plan* plan = &self.plan
        cdef int64_t slot, top = plan.columns[plan.n_slots - 1] if plan.n_slots else 0
        cdef uint64_t at
        plan.gapless = top < plan.n_slots
        plan.hashed = top >= 16 * plan.n_slots + 65536
        plan.n_lookup = <uint64_t>4 << tree_depth(plan.n_slots) if plan.hashed else top + 1
        cdef int32_t* slot_of = <int32_t*>self.hold(
            np.full(plan.n_lookup, -1, np.int32), cnp.NPY_INT32, 0
        )
        for slot in range(plan.n_slots):
            at = plan.columns[slot]
            if plan.hashed:
                at = mix64(at) & (plan.n_lookup - 1)
                while slot_of[at] >= 0:
                    at = (at + 1) & (plan.n_lookup - 1)
            slot_of[at] = <int32_t>slot
        plan.slot_of = slot_of

    cdef build_trees(self):
        cdef Plan* plan = &self.plan
        cdef int64_t slot, size = 0
        cdef int64_t* starts = <int64_t*>self.hold(
            np.empty(plan.n_slots, np.int64), cnp.NPY_INT64, 0
        )
        cdef BinTable table
        plan.depth = 0
        for slot in range(plan.n_slots):
            starts[slot] = size
            size += <int64_t>1 << tree_depth(n_edges(plan, slot))
            plan.depth = max(plan.depth, tree_depth(n_edges(plan, slot)))
        # Trees of one depth need no offset and no branch, if the padding is affordable.
        if plan.n_slots << plan.depth <= 4 * size:
            size = plan.n_slots << plan.depth
        else:
            plan.depth = -1
        plan.tree_offsets = starts
        cdef char* room = <char*>self.hold(np.zeros(size + 32, np.float32), cnp.NPY_FLOAT32, 0)
        plan.trees = <float*>(room + (-<size_t>room & 63))
        for slot in range(plan.n_slots):
            table = table_of(plan, slot)
            build_tree(
                table.edges, table.n_edges, plan.is_float64, depth_of(plan, slot),
                <float*>tree_of(plan, slot),
            )

    def count_calibrated(self, csr, counts, int n_threads):
        """Each row's stored entries in calibrated columns."""
        cdef Csr rows = csr_of(csr)
        cdef int64_t* out = <int64_t*>pointer(counts, cnp.NPY_INT64, rows.n_rows)
        cdef int64_t row
        for row in prange(rows.n_rows, nogil=True, num_threads=n_threads, schedule="static"):
            out[row] = count_calibrated(&self.plan, &rows, row)

    def count_dense(self, dense, counts, bint skip_zeros, int n_threads):
        """Each row's output entries."""
        cdef Grid grid = grid_of(dense)
        cdef int64_t* out = <int64_t*>pointer(counts, cnp.NPY_INT64, grid.n_rows)
        cdef int64_t row
        for row in prange(grid.n_rows, nogil=True, num_threads=n_threads, schedule="static"):
            out[row] = count_dense_row(&self.plan, &grid, row, skip_zeros)

    def fill_sparse(self, csr, result, bint fill_zeros, int simd, int n_threads):
        """`fill_zeros` gives every calibrated column an entry in every row."""
        cdef Csr rows = csr_of(csr), out = csr_of(result)
        cdef int64_t* zero_ids = NULL
        cdef int64_t slot
        cdef BinTable table
        cdef int part, report = 0
        if fill_zeros:
            held = np.empty(self.plan.n_slots, np.int64)
            zero_ids = <int64_t*>pointer(held, cnp.NPY_INT64, 0)
            for slot in range(self.plan.n_slots):
                table = table_of(&self.plan, slot)
                zero_ids[slot] = slot * self.plan.stride + bin_of(&table, 0)
        for part in prange(n_threads, nogil=True, num_threads=n_threads):
            report |= fill_sparse_share(
                &self.plan, &rows, &out, share_start(rows.n_rows, part, n_threads),
                share_start(rows.n_rows, part + 1, n_threads), zero_ids, simd,
            )
        return report

    def fill_dense(self, dense, result, bint skip_zeros, int simd, int n_threads):
        cdef Grid grid = grid_of(dense)
        cdef Csr out = csr_of(result)
        cdef int part, report = 0
        for part in prange(n_threads, nogil=True, num_threads=n_threads):
            report |= fill_dense_rows(
                &self.plan, &grid, &out, share_start(grid.n_rows, part, n_threads),
                share_start(grid.n_rows, part + 1, n_threads), skip_zeros, simd,
            )
        return report
