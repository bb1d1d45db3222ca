# A batch's gradients for a narrow table, summed by column.
#
# A wide table transposes the batch, so that a column's sum stays in registers. With a few units it
# is cheaper to add each entry straight to its column's sum. Sums for all the columns would not stay
# in the cache, so the table is taken a strip of columns at a time. As rows are sorted, a cursor in
# each row finds a strip's entries.
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from skdisc._core.arrays cimport Csr
from skdisc._core.machine cimport prefetch
from skdisc._networks.nodes cimport Node, Output, Worker, reserve
from skdisc._networks.sparse_nodes cimport columns_of, size_of, starts_of, values_of


cdef enum:  # what is summed for a column
    N_ENTRIES
    VALUES
    GRADIENTS  # the first unit's; the others follow

cdef enum:
    MOST_UNITS = 8
    STRIP_COLUMNS = 16384  # more leave the cache; fewer mean more visits to each row


cdef struct Strip:
    int64_t start  # its first column
    float* sums  # GRADIENTS + n_units for each column. Whoever reads them sets them to zero again.
    int32_t* visited  # the columns that have entries, counted from `start`
    int64_t n_visited
    int64_t* cursors


cdef inline bint suits_strips(const Node* node, const Csr* rows) noexcept nogil:
    """Few units, and entries enough to pay for looking at every row in every strip."""
    cdef double n_visits = <double>rows.n_rows * (1 + node.n_inputs // STRIP_COLUMNS)
    return node.n_units <= MOST_UNITS and n_visits <= 4.0 * size_of(rows)


cdef inline bint start_strips(
    Worker* worker, const Node* node, const Csr* rows, Strip* strip
) noexcept nogil:
    """False on a failure."""
    cdef int64_t n_columns = min(node.n_inputs, <int64_t>STRIP_COLUMNS)
    cdef size_t n_bytes = 4 * n_columns * (GRADIENTS + node.n_units)
    strip.sums = <float*>reserve(worker, &worker.buffers[3], n_bytes)
    strip.cursors = <int64_t*>reserve(
        worker, &worker.buffers[0], 8.0 * rows.n_rows + 4.0 * (n_columns + 1)
    )
    if worker.failure:
        return False
    if worker.n_zero_bytes < n_bytes:
        memset(strip.sums, 0, n_bytes)
        worker.n_zero_bytes = n_bytes
    strip.visited = <int32_t*>(strip.cursors + rows.n_rows)
    memcpy(strip.cursors, starts_of(rows), 8 * rows.n_rows)
    return True


cdef inline void add_entries(
    const Node* node, const Csr* rows, const double* values, const float* gradients,
    int64_t n_units, Strip* strip,
) noexcept nogil:
    """`values` is NULL for ones."""
    cdef const int64_t* columns = columns_of(rows)
    cdef int64_t bag, k, j, end, place, n = 0, start = strip.start
    cdef int64_t row_stride = node.row_stride, count_stride = node.count_stride
    cdef const float* slots = node.slots + start * row_stride
    cdef const double* counts = node.counts + start * count_stride
    cdef int32_t* visited = strip.visited
    cdef float* sums = strip.sums
    cdef float* own
    cdef float value, n_entries, zero = 0, one = 1
    for bag in range(rows.n_rows):
        k, end = strip.cursors[bag], starts_of(rows)[bag + 1]
        while k < end:
            place = columns[k] - start
            if <uint64_t>place >= STRIP_COLUMNS:
                break
            prefetch(slots + place * row_stride)  # the step follows soon
            prefetch(slots + (place + 1) * row_stride - 1)
            prefetch(counts + place * count_stride)
            own, value = sums + place * (GRADIENTS + n_units), <float>values[k] if values else one
            n_entries = own[<int>N_ENTRIES]
            visited[n] = <int32_t>place
            n += n_entries <= zero
            own[<int>N_ENTRIES] = n_entries + one
            own[<int>VALUES] += value
            for j in range(n_units):
                own[GRADIENTS + j] += value * gradients[bag * n_units + j]
            k += 1
        strip.cursors[bag] = k
        prefetch(columns + k + 12)
    strip.n_visited = n


cdef inline void sum_strip(
    const Node* node, const Output* inputs, const float* gradients, int64_t start, Strip* strip
) noexcept nogil:
    """Strips must be taken in order. `gradients` has a row for each of the inputs'."""
    strip.start = start
    if node.n_units == 1 and inputs.binary:  # compiled apart
        add_entries(node, &inputs.rows, NULL, gradients, 1, strip)
    else:
        add_entries(node, &inputs.rows, values_of(&inputs.rows), gradients, node.n_units, strip)
