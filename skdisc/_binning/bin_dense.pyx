"""Bins a dense matrix, a tile at a time: down each column in vectors, then out row by row."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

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
from skdisc._binning.bin_search cimport BinTable, load_keys, refine_run, search
from skdisc._core.arrays cimport (
    Csr,
    Grid,
    cell,
    csr_of,
    fill_ones,
    grid_of,
    pointer,
    row_start,
    set_column,
)
from skdisc._core.machine cimport share_start
from skdisc._core.transpose cimport transpose

cnp.import_array()


cdef enum:  # a tile's keys and ids take 16 KB, so they stay in the first cache
    TILE_ROWS = 128
    TILE_COLUMNS = 16


cdef int64_t count_dense_row(
    const BinRules* plan, const Grid* grid, int64_t row, bint skip_zeros
) noexcept nogil:
    cdef int64_t column, count = 0
    cdef bint is_calibrated
    cdef double value
    for column in range(grid.n_cols):
        value = cell(grid, row, column)
        is_calibrated = find_calibrated(plan, column) >= 0
        count += is_calibrated & ((value != 0) | (not skip_zeros))
        count += (plan.keep_inputs | (not is_calibrated)) & (value != 0) & (value == value)
    return count


cdef void search_tile(
    const BinRules* plan, const Grid* grid, int64_t first, int n, int64_t calibrated, int n_columns,
    bint add_base, float* keys, int32_t* ids, int simd,
) noexcept nogil:
    """The ids of n rows in `n_columns` calibrated columns from `calibrated` on, by column."""
    cdef const char* corner = grid.data + first * grid.row_stride
    cdef const char* values
    cdef BinTable table
    cdef int j
    cdef int32_t base
    cdef bint is_contiguous_float32 = (
        not grid.is_float64 and grid.col_stride == 4
        and plan.columns[calibrated + n_columns - 1] - plan.columns[calibrated] == n_columns - 1
    )
    if is_contiguous_float32:
        transpose(
            corner + 4 * plan.columns[calibrated], grid.row_stride, keys, 4 * TILE_ROWS, n,
            n_columns, simd,
        )
    for j in range(n_columns):
        values = corner + plan.columns[calibrated + j] * grid.col_stride
        base = <int32_t>((calibrated + j) * plan.stride) if add_base else 0
        table = table_of(plan, calibrated + j)
        if not is_contiguous_float32:
            load_keys(values, grid.row_stride, grid.is_float64, n, keys + j * TILE_ROWS)
        search(
            tree_of(plan, calibrated + j), depth_of(plan, calibrated + j), keys + j * TILE_ROWS, n,
            base, plan.n_bins, ids + j * TILE_ROWS, simd,
        )
        refine_run(
            &table, values, grid.row_stride, grid.is_float64, keys + j * TILE_ROWS, n, base,
            ids + j * TILE_ROWS,
        )


cdef int fill_dense_rows(
    const BinRules* plan, const Grid* grid, const Csr* out, int64_t first, int64_t last,
    bint skip_zeros, int simd,
) noexcept nogil:
    cdef float[TILE_COLUMNS * TILE_ROWS] keys
    cdef int32_t[TILE_COLUMNS * TILE_ROWS] ids
    cdef int64_t[TILE_ROWS] cursor
    cdef int64_t calibrated, column
    cdef int i, j, n, n_columns, report = UNTIDY if plan.mix else 0
    cdef double value
    cdef bint passes = plan.keep_inputs or plan.n_calibrated < grid.n_cols
    # Where every row has the same entries, a tile's ids are its columns, transposed.
    cdef bint regular = not (passes or skip_zeros or out.is_int64)
    for i in range(TILE_COLUMNS * TILE_ROWS):
        keys[i] = 0  # the search reads whole vectors
    while first < last:
        n = <int>min(TILE_ROWS, last - first)
        for i in range(n):
            cursor[i] = row_start(out, first + i)
        fill_ones(out, cursor[0], row_start(out, first + n))
        calibrated = 0
        while calibrated < plan.n_calibrated:
            n_columns = <int>min(TILE_COLUMNS, plan.n_calibrated - calibrated)
            search_tile(plan, grid, first, n, calibrated, n_columns, regular, keys, ids, simd)
            if regular:
                transpose(
                    ids, 4 * TILE_ROWS, <int32_t*>out.indices + cursor[0] + calibrated,
                    4 * plan.n_calibrated, n_columns, n, simd,
                )
            for i in range(0 if regular else n):
                for j in range(n_columns):
                    if not skip_zeros or cell(grid, first + i, plan.columns[calibrated + j]) != 0:
                        column = (calibrated + j) * plan.stride + ids[j * TILE_ROWS + i]
                        set_column(out, cursor[i], column)
                        cursor[i] += 1
            calibrated += n_columns
        for i in range(n if passes else 0):
            for column in range(grid.n_cols):
                value = cell(grid, first + i, column)
                if value != 0 and value == value and (
                    plan.keep_inputs or find_calibrated(plan, column) < 0
                ):
                    report |= pass_through(plan, out, cursor[i], column, value)
                    cursor[i] += 1
        first += n
    return report


def count_dense(BinPlan bins not None, dense, counts, bint skip_zeros, int n_threads):
    """Each row's output entries."""
    cdef Grid grid = grid_of(dense)
    cdef int64_t* out = <int64_t*>pointer(counts, cnp.NPY_INT64, grid.n_rows)
    cdef int64_t row
    for row in prange(grid.n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        out[row] = count_dense_row(&bins.plan, &grid, row, skip_zeros)


def fill_dense(BinPlan bins not None, dense, result, bint skip_zeros, int simd, int n_threads):
    """Fill the entries of `result`, whose `indptr` is set. Returns a report."""
    cdef Grid grid = grid_of(dense)
    cdef Csr out = csr_of(result)
    cdef int part, report = 0
    for part in prange(n_threads, nogil=True, num_threads=n_threads):
        report |= fill_dense_rows(
            &bins.plan, &grid, &out, share_start(grid.n_rows, part, n_threads),
            share_start(grid.n_rows, part + 1, n_threads), skip_zeros, simd,
        )
    return report
