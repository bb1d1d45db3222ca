# A batch's gradients for a narrow table, summed by column.
#
# A wide table transposes the batch, so that a column's sum stays in registers. With a few units it
# is cheaper to add each entry straight to its column's sum. Sums for all the columns would not stay
# in the cache, so a counting sort groups the entries by strips of columns, and each strip is summed
# and stepped alone.
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from skdisc._core.arrays cimport Csr
from skdisc._core.machine cimport prefetch
from skdisc._networks.nodes cimport Node, Output, Worker, reserve
from skdisc._networks.sparse_nodes cimport columns_of, size_of, starts_of, values_of


cdef enum:  # what is summed for a column
    N_ENTRIES
    VALUES
    GRADIENTS  # the first unit's; the others follow

cdef enum:
    MAX_UNITS = 8
    STRIP_BITS = 13  # more would leave the cache; fewer give prefetches too little time
    STRIP_COLUMNS = 1 << STRIP_BITS


cdef struct Strips:
    int64_t size
    int64_t* starts  # of each strip's entries
    uint32_t* entries  # the row, and below it the column within the strip
    float* values  # NULL for ones

cdef struct Strip:
    int64_t start  # its first column
    float* sums  # GRADIENTS + n_units for each column. Whoever reads them sets them to zero again.
    int32_t* visited  # the columns that have entries, counted from `start`
    int64_t n_visited


cdef inline bint suits_strips(const Node* node, const Csr* rows) noexcept nogil:
    """Few units, and at least an entry for each strip."""
    return (
        node.n_units <= MAX_UNITS and node.n_inputs >> STRIP_BITS <= size_of(rows)
        and rows.n_rows <= 1 << (32 - STRIP_BITS)
    )


cdef inline bint sort_into_strips(
    Worker* worker, const Node* node, const Output* inputs, Strips* out, Strip* strip
) noexcept nogil:
    """Also gives `strip` its arrays. False on a failure."""
    cdef const int64_t* columns = columns_of(&inputs.rows)
    cdef const double* values = values_of(&inputs.rows)
    cdef int64_t bag, k, at, size = size_of(&inputs.rows)
    cdef int64_t n_columns = min(node.n_inputs, <int64_t>STRIP_COLUMNS)
    cdef int64_t n_strips = (node.n_inputs + STRIP_COLUMNS - 1) >> STRIP_BITS
    cdef size_t n_bytes = 4 * n_columns * (GRADIENTS + node.n_units)
    strip.sums = <float*>reserve(worker, &worker.buffers[3], n_bytes)
    strip.visited = <int32_t*>reserve(worker, &worker.buffers[1], 4.0 * (n_columns + 1))
    cdef int64_t* starts = <int64_t*>reserve(
        worker, &worker.buffers[0], 8.0 * (n_strips + 2 + size)
    )
    if worker.failure:
        return False
    if worker.n_zero_bytes < n_bytes:
        memset(strip.sums, 0, n_bytes)
        worker.n_zero_bytes = n_bytes
    cdef uint32_t* entries = <uint32_t*>(starts + n_strips + 2)
    cdef float* sorted_values = NULL
    if not inputs.binary:
        sorted_values = <float*>(entries + size)
    memset(starts, 0, 8 * (n_strips + 2))
    for k in range(size):
        starts[(columns[k] >> STRIP_BITS) + 2] += 1
    for k in range(n_strips):
        starts[k + 2] += starts[k + 1]
    cdef int64_t column
    for bag in range(inputs.rows.n_rows):
        for k in range(starts_of(&inputs.rows)[bag], starts_of(&inputs.rows)[bag + 1]):
            column = columns[k]
            at = starts[(column >> STRIP_BITS) + 1]
            starts[(column >> STRIP_BITS) + 1] = at + 1
            entries[at] = <uint32_t>(bag << STRIP_BITS | column & (STRIP_COLUMNS - 1))
            if sorted_values:
                sorted_values[at] = <float>values[k]
    out[0] = Strips(n_strips, starts, entries, sorted_values)
    return True


cdef inline void add_entries(
    const Node* node, const uint32_t* entries, const float* values, int64_t first, int64_t end,
    const float* gradients, int64_t n_units, int64_t n_fetched, Strip* strip,
) noexcept nogil:
    cdef int64_t bag, k, j, place, n = 0
    cdef int64_t row_stride = node.row_stride, count_stride = node.count_stride
    cdef const float* slots = node.slots + strip.start * row_stride
    cdef const double* counts = node.counts + strip.start * count_stride
    cdef int32_t* visited = strip.visited
    cdef float* sums = strip.sums
    cdef float* own
    cdef float value, n_entries, zero = 0, one = 1
    for k in range(first, end):
        bag, place = entries[k] >> STRIP_BITS, entries[k] & (STRIP_COLUMNS - 1)
        if n < n_fetched:
            prefetch(slots + place * row_stride)
            prefetch(slots + (place + 1) * row_stride - 1)
            prefetch(counts + place * count_stride)
        own, value = sums + place * (GRADIENTS + n_units), values[k] if values else one
        n_entries = own[<int>N_ENTRIES]
        visited[n] = <int32_t>place
        n += n_entries <= zero
        own[<int>N_ENTRIES] = n_entries + one
        own[<int>VALUES] += value
        for j in range(n_units):
            own[GRADIENTS + j] += value * gradients[bag * n_units + j]
    strip.n_visited = n


cdef inline void sum_strip(
    const Node* node, const Strips* strips, int64_t number, const float* gradients,
    int64_t n_fetched, Strip* strip,
) noexcept nogil:
    """The weights of the first `n_fetched` columns are prefetched, as their step follows soon."""
    cdef int64_t first = strips.starts[number], end = strips.starts[number + 1]
    strip.start = number << STRIP_BITS
    if node.n_units == 1 and not strips.values:  # compiled apart
        add_entries(node, strips.entries, NULL, first, end, gradients, 1, n_fetched, strip)
    else:
        add_entries(
            node, strips.entries, strips.values, first, end, gradients, node.n_units, n_fetched,
            strip,
        )
