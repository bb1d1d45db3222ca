"""Buckets between given edges, as numbers or as one-hot rows.

A value's bucket is the count of edges at or below it. Edges are sorted, and may end in NaN, which
no value reaches. Whatever they hold, a search stays within them.
"""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memmove

from skdisc._core.arrays cimport (
    Grid,
    Csr,
    column_at,
    fill_ones,
    grid_of,
    has_type,
    pointer,
    row_start,
    csr_of,
    set_column,
    set_row_start,
    value_at,
)
from skdisc._binning.bin_search cimport BinTable, bin_of, bin_run, build_tree, tree_depth
from skdisc._core.machine cimport share_start
from skdisc._core.transpose cimport transpose

cnp.import_array()


cdef enum:
    RUN = 4096  # values that share one building of the search tree
    TILE_ROWS = 512
    TILE_COLUMNS = 16
    PITCH = TILE_ROWS + 16  # so that a tile's columns do not compete for one set of the cache
    MISSING = -1


cdef struct Edges:
    const double* values
    const int64_t* offsets  # of each input column's edges


cdef inline void bucket_run(
    const BinTable* table, const char* values, int64_t stride, bint is_float64, int64_t n,
    int32_t* out, int simd,
) noexcept nogil:
    cdef float[1024] nodes
    cdef float* tree = NULL
    cdef int depth = tree_depth(table.n_edges)
    if depth <= 10 and n >= table.n_edges:  # else building the tree costs more than it saves
        tree = nodes
        build_tree(table.edges, table.n_edges, is_float64, depth, tree)
    bin_run(table, tree, values, stride, is_float64, n, 0, out, simd)


cdef void number_run(
    const BinTable* table, const char* values, bint is_float64, int64_t n, int64_t* out, int simd
) noexcept nogil:
    cdef int32_t[RUN] ids
    cdef int64_t i
    bucket_run(table, values, 8 if is_float64 else 4, is_float64, n, ids, simd)
    for i in range(n):
        out[i] = ids[i]


def bucket_numbers(cnp.ndarray values, edges, result, int simd, int n_threads):
    """The bucket of each of the contiguous floats; `len(edges) + 1` for NaN."""
    cdef int64_t run, n = cnp.PyArray_SIZE(values), n_edges = len(edges)
    cdef bint is_float64 = has_type(values, cnp.NPY_FLOAT64)
    cdef const char* data = <char*>pointer(
        values, cnp.NPY_FLOAT64 if is_float64 else cnp.NPY_FLOAT32, n
    )
    cdef int64_t* out = <int64_t*>pointer(result, cnp.NPY_INT64, n)
    cdef BinTable table = BinTable(
        <double*>pointer(edges, cnp.NPY_FLOAT64, n_edges), n_edges, NULL, 0, 0,
        <int32_t>n_edges + 1,
    )
    for run in prange((n + RUN - 1) // RUN, nogil=True, num_threads=n_threads, schedule="static"):
        number_run(
            &table, data + run * RUN * (8 if is_float64 else 4), is_float64,
            min(<int64_t>RUN, n - run * RUN), out + run * RUN, simd,
        )


cdef inline BinTable table_of(const Edges* edges, int64_t column) noexcept nogil:
    cdef int64_t start = edges.offsets[column]
    return BinTable(edges.values + start, edges.offsets[column + 1] - start, NULL, 0, 0, MISSING)


cdef inline int64_t output_column(
    const Edges* edges, int64_t column, int32_t bucket
) noexcept nogil:
    return MISSING if bucket < 0 else edges.offsets[column] + column + bucket


cdef bint fill_tile(
    const Edges* edges, const Grid* grid, int64_t first, int n, int64_t column, int n_columns,
    const Csr* out, int64_t k, int simd,
) noexcept nogil:
    """Write a tile's output columns, its corner at entry k. Returns whether any is MISSING."""
    cdef float[TILE_COLUMNS * PITCH] keys
    cdef int32_t[TILE_COLUMNS * PITCH] ids
    cdef const char* corner = grid.data + first * grid.row_stride + column * grid.col_stride
    cdef bint transposed = not grid.is_float64 and grid.col_stride == 4
    cdef BinTable table
    cdef int32_t* found
    cdef int32_t base, signs = 0
    cdef int i, j
    if transposed:
        transpose(corner, grid.row_stride, keys, 4 * PITCH, n, n_columns, simd)
    for j in range(n_columns):
        table, found = table_of(edges, column + j), &ids[j * PITCH]
        if transposed:
            bucket_run(&table, <char*>&keys[j * PITCH], 4, False, n, found, simd)
        else:
            bucket_run(
                &table, corner + j * grid.col_stride, grid.row_stride, grid.is_float64, n, found,
                simd,
            )
        base = 0 if out.is_int64 else <int32_t>output_column(edges, column + j, 0)
        for i in range(n):
            signs |= found[i]
            found[i] = MISSING if found[i] < 0 else base + found[i]
    if not out.is_int64:
        transpose(ids, 4 * PITCH, <int32_t*>out.indices + k, 4 * grid.n_cols, n_columns, n, simd)
    for i in range(n if out.is_int64 else 0):
        for j in range(n_columns):
            set_column(
                out, k + i * grid.n_cols + j, output_column(edges, column + j, ids[j * PITCH + i])
            )
    return signs < 0


cdef int64_t close_rows(
    const Csr* target, int64_t first, int64_t n, int64_t length, int64_t k, bint any_missing
) noexcept nogil:
    """Finish n rows of one length from entry k on, dropping what is MISSING. Returns their end."""
    cdef Csr out = target[0]  # a copy, so that the compiler keeps its fields in registers
    cdef int64_t i, entry, column, end = k
    for i in range(n):
        if any_missing:
            for entry in range(k + i * length, k + (i + 1) * length):
                column = column_at(&out, entry)
                set_column(&out, end, column)
                end += column >= 0
        else:
            end += length
        set_row_start(&out, first + i + 1, end)
    fill_ones(&out, k, end)
    return end


cdef void fill_dense_share(
    const Edges* edges, const Grid* grid, const Csr* out, int64_t first, int64_t last, int simd
) noexcept nogil:
    cdef int64_t column, k = first * grid.n_cols
    cdef int n
    cdef bint any_missing
    while first < last:
        n, column, any_missing = <int>min(TILE_ROWS, last - first), 0, False
        while column < grid.n_cols:
            any_missing |= fill_tile(
                edges, grid, first, n, column, <int>min(TILE_COLUMNS, grid.n_cols - column), out,
                k + column, simd,
            )
            column += TILE_COLUMNS
        k = close_rows(out, first, n, grid.n_cols, k, any_missing)
        first += n


cdef void fill_sparse_share(
    const Edges* edges, const Csr* source, const Csr* target, int64_t first, int64_t last,
    const int64_t* zero_columns,
) noexcept nogil:
    cdef Csr rows = source[0], out = target[0]
    cdef int64_t row, entry, column, k = first * rows.n_cols
    cdef int32_t bucket, signs
    cdef BinTable table
    for row in range(first, last):
        signs = 0
        for column in range(rows.n_cols):
            set_column(&out, k + column, zero_columns[column])
        for entry in range(row_start(&rows, row), row_start(&rows, row + 1)):
            column = column_at(&rows, entry)
            table = table_of(edges, column)
            bucket = bin_of(&table, value_at(&rows, entry))
            signs |= bucket
            set_column(&out, k + column, output_column(edges, column, bucket))
        k = close_rows(&out, row, 1, rows.n_cols, k, signs < 0)


cdef void join_shares(const Csr* out, int64_t length, int n_shares) noexcept nogil:
    """Each share began where it would if no entry had been dropped; close the gaps."""
    cdef int64_t first, last, start, end, gap, row, size = 8 if out.is_int64 else 4
    cdef int share
    set_row_start(out, 0, 0)
    for share in range(1, n_shares):
        first = share_start(out.n_rows, share, n_shares)
        last = share_start(out.n_rows, share + 1, n_shares)
        start, end = first * length, row_start(out, last)
        gap = start - row_start(out, first)
        if gap and first < last:
            memmove(
                <char*>out.indices + (start - gap) * size, <char*>out.indices + start * size,
                (end - start) * size,
            )
            fill_ones(out, start - gap, min(start, end - gap))
            for row in range(first + 1, last + 1):
                set_row_start(out, row, row_start(out, row) - gap)


def one_hot_buckets(source, edge_values, offsets, result, int simd, int n_threads):
    """Fill `result`, which can hold every cell of `source`, an array or a `Csr`.

    Column c has the edges from `offsets[c]` to `offsets[c + 1]`; the caller has checked that
    these do not decrease. NaN gives no entry.
    """
    cdef Csr rows, out = csr_of(result)
    cdef Grid grid
    cdef Edges edges
    cdef BinTable table
    cdef int64_t column, n_columns = source.shape[1]
    cdef int64_t* zero_columns
    cdef int share
    edges.offsets = <int64_t*>pointer(offsets, cnp.NPY_INT64, n_columns + 1)
    edges.values = <double*>pointer(edge_values, cnp.NPY_FLOAT64, edges.offsets[n_columns])
    if isinstance(source, np.ndarray):
        grid = grid_of(source)
        for share in prange(n_threads, nogil=True, num_threads=n_threads):
            fill_dense_share(
                &edges, &grid, &out, share_start(out.n_rows, share, n_threads),
                share_start(out.n_rows, share + 1, n_threads), simd,
            )
    else:
        rows = csr_of(source)
        zero_column_array = np.empty(n_columns, np.int64)
        zero_columns = <int64_t*>pointer(zero_column_array, cnp.NPY_INT64, n_columns)
        for column in range(n_columns):
            table = table_of(&edges, column)
            zero_columns[column] = output_column(&edges, column, bin_of(&table, 0))
        for share in prange(n_threads, nogil=True, num_threads=n_threads):
            fill_sparse_share(
                &edges, &rows, &out, share_start(out.n_rows, share, n_threads),
                share_start(out.n_rows, share + 1, n_threads), zero_columns,
            )
    with nogil:
        join_shares(&out, n_columns, n_threads)
