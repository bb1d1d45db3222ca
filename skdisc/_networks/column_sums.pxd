# A batch's gradients for a narrow table, summed by column.
#
# A wide table transposes the batch, so that a column's sum stays in registers. With a few units it
# is cheaper to add each entry straight to its column's sum, which a hash table finds. Long rows
# would push that table out of the cache. As rows are sorted, a batch can be cut into strips that
# share no column, and each strip is summed alone.
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from skdisc._networks cimport nodes as graph
from skdisc._core.arrays cimport Csr
from skdisc._core.machine cimport prefetch
from skdisc._networks.nodes cimport Worker, reserve
from skdisc._networks.sparse_nodes cimport columns_of, size_of, starts_of, values_of


cdef enum:  # what is summed for a column
    N_ENTRIES
    VALUES
    GRADIENTS  # the first unit's; the others follow

cdef enum:
    STRIP_ENTRIES = 2048  # more would leave the first-level cache
    SHORTEST_PIECE = 8  # of a row in a strip; each piece costs a mispredicted branch


cdef struct StripEntry:
    int64_t column
    int32_t bag
    float value

cdef struct ColumnSums:
    int64_t n_columns
    int64_t* columns
    float* sums  # GRADIENTS + n_units for each


cdef inline int64_t cut_strip(
    const Csr* rows, int64_t* cursors, int64_t bound, StripEntry* strip
) noexcept nogil:
    """Take each row's entries from its cursor on, up to the column `bound`. Returns how many."""
    cdef const int64_t* columns = columns_of(rows)
    cdef const double* values = values_of(rows)
    cdef int64_t bag, k, stop, n = 0
    for bag in range(rows.n_rows):
        k, stop = cursors[bag], starts_of(rows)[bag + 1]
        while k < stop and columns[k] < bound:
            strip[n] = StripEntry(columns[k], <int32_t>bag, <float>values[k])
            k, n = k + 1, n + 1
        cursors[bag] = k
        prefetch(columns + k + SHORTEST_PIECE)
        prefetch(values + k + SHORTEST_PIECE)
    return n


cdef inline void add_strip(
    const StripEntry* strip, int64_t size, const float* gradients, int64_t n_units, int32_t* cells,
    ColumnSums* out,
) noexcept nogil:
    """Append the strip's columns. `cells` holds their places, so earlier strips' count as empty."""
    cdef int64_t k, j, cell, place, column, first = out.n_columns, n = first
    cdef int64_t stride = GRADIENTS + n_units, bits = hash_bits(size)
    cdef int64_t* distinct = out.columns
    cdef float* sums = out.sums
    cdef float* own
    cdef float value, one = 1
    memset(sums + first * stride, 0, 4 * size * stride)
    for k in range(size):
        column, value = strip[k].column, strip[k].value
        cell = <int64_t>(<uint64_t>column * 0x9E3779B97F4A7C15ULL >> (64 - bits))
        distinct[n] = column  # so that an empty cell matches too, without a branch
        while True:
            place = cells[cell]
            place += ((place - first) >> 63) & (n - place)
            if distinct[place] == column:
                break
            cell = (cell + 1) & ((<int64_t>1 << bits) - 1)
        cells[cell] = <int32_t>place
        n += place == n
        own = sums + place * stride
        own[<int>N_ENTRIES] += one
        own[<int>VALUES] += value
        for j in range(n_units):
            own[GRADIENTS + j] += value * gradients[strip[k].bag * n_units + j]
    out.n_columns = n


cdef inline int64_t hash_bits(int64_t n_entries) noexcept nogil:
    cdef int64_t bits = 4
    while (<int64_t>1 << bits) < 4 * n_entries:
        bits += 1
    return bits


cdef inline bint sum_by_column(
    Worker* worker, const Csr* rows, const float* gradients, int64_t n_units, ColumnSums* out
) noexcept nogil:
    """`gradients` has a row for each of `rows`. False on a failure."""
    cdef const int64_t* starts = starts_of(rows)
    cdef int64_t i, bound, n, first = 0, length = 0, n_cleared = 0, size = size_of(rows)
    if max(size, rows.n_rows) >= 1 << 30:
        worker.failure = graph.NO_MEMORY
        return False
    cdef int64_t n_cells = <int64_t>1 << hash_bits(size)
    cdef StripEntry* strip = <StripEntry*>reserve(
        worker, &worker.buffers[0], 16.0 * size + 8.0 * rows.n_rows + 4.0 * n_cells
    )
    out.columns = <int64_t*>reserve(
        worker, &worker.buffers[1], (8.0 + 4 * (GRADIENTS + n_units)) * size
    )
    if worker.failure:
        return False
    cdef int64_t* cursors = <int64_t*>(strip + size)
    cdef int32_t* cells = <int32_t*>(cursors + rows.n_rows)
    out.sums, out.n_columns = <float*>(out.columns + size), 0
    memcpy(cursors, starts, 8 * rows.n_rows)
    for i in range(rows.n_rows):  # the longest row says where to cut
        if starts[i + 1] - starts[i] > length:
            first, length = starts[i], starts[i + 1] - starts[i]
    cdef int64_t n_strips = max(
        1, size // max(<int64_t>STRIP_ENTRIES, SHORTEST_PIECE * rows.n_rows)
    )
    for i in range(1, n_strips + 1):
        bound = columns_of(rows)[first + i * length // n_strips] if i < n_strips else INT64_MAX
        n = cut_strip(rows, cursors, bound, strip)
        n_cells = <int64_t>1 << hash_bits(n)
        if n_cells > n_cleared:
            memset(cells + n_cleared, 0xFF, 4 * (n_cells - n_cleared))
            n_cleared = n_cells
        if n_units == 1:  # compiled apart
            add_strip(strip, n, gradients, 1, cells, out)
        else:
            add_strip(strip, n, gradients, n_units, cells, out)
    return True
