"""The evidence for candidate terms, from one pass over the rows each.

With the loss taken as a parabola, and a normal prior of precision λ on each cell's weight, a term's
log evidence (Laplace's approximation; MacKay, 1992) is

    ½ Σ [G² / (H + λ) - log(1 + H / λ)],

where G and H are the sums of the gradients and Hessians of a cell's rows. Its gain is the largest
value over λ.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport log1p
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from skdisc._core.arrays cimport pointer
from skdisc._core.hashing cimport mix64
from skdisc._core.machine cimport thread_number
from skdisc._additive.interrupts cimport allow_interrupt
from skdisc._additive.views cimport Bag, View, Views, cross_with, views_of

cnp.import_array()


cpdef enum:
    MOST_ENTRIES = 4096  # of one row in one term; the caller keeps to it


cdef enum:
    BLOCK = 1024  # rows
    N_BUCKETS = 160  # of cells by Hessian: four per octave, from 2**-12
    FIRST_BUCKET = (127 - 12) * 4


cdef struct Field:
    const int32_t* positions  # one per row, -1 for none, unless there are `starts`
    const int64_t* starts
    const double* values
    bint complete  # every row has a position


cdef struct Table:
    Views known
    const Field* fields
    int64_t n_rows


cdef void block_keys(
    const Table* table, const int32_t* term, int order, int64_t first, int n, int64_t* keys
) noexcept nogil:
    """The key of each of n rows, or -1, for a term whose fields have no bags or values."""
    cdef const View* view
    cdef const int32_t* positions
    cdef const int32_t* merges
    cdef int64_t size
    cdef int i, j
    memset(keys, 0, n * sizeof(int64_t))
    for j in range(order):
        view = table.known.views + term[j]
        positions, size = table.fields[view.field].positions + first, view.size
        if view.merged < 0:
            for i in range(n):
                keys[i] = keys[i] * size + positions[i]
        else:
            merges = table.known.merges + view.merged  # never the first, so -1 can be read
            for i in range(n):
                keys[i] = keys[i] * size + merges[positions[i]]
    for j in range(order):
        view = table.known.views + term[j]
        positions = table.fields[view.field].positions + first
        for i in range(0 if table.fields[view.field].complete else n):
            keys[i] |= positions[i] >> 31


cdef int64_t row_entries(
    const Table* table, const int32_t* term, int order, int64_t row, int64_t* keys, double* values
) noexcept nogil:
    cdef const View* view
    cdef const Field* field
    cdef double one = 1
    cdef int64_t start, n = 1
    cdef Bag bag
    cdef int j
    keys[0], values[0] = 0, 1
    for j in range(order):
        view = table.known.views + term[j]
        field = table.fields + view.field
        if field.starts:
            start = field.starts[row]
            bag = Bag(field.positions + start, field.values + start, field.starts[row + 1] - start)
        else:
            bag = Bag(field.positions + row, &one, field.positions[row] >= 0)
        n = cross_with(&table.known, view, bag, keys, values, n)
    return n


cdef void best_evidence(double* sums, int64_t n, double* out) noexcept nogil:
    """The gain and the penalty that gives it, from n pairs (G, H), which are left as zeros."""
    cdef double[N_BUCKETS] counts, hessians, squares
    cdef int64_t i
    cdef uint32_t bits
    cdef float hessian
    cdef double gain, mean, penalty = 2
    cdef int bucket, used = 0
    for bucket in range(N_BUCKETS):
        counts[bucket] = hessians[bucket] = squares[bucket] = 0
    for i in range(n):
        if sums[2 * i + 1] > 0:
            hessian = <float>sums[2 * i + 1]
            memcpy(&bits, &hessian, 4)
            bucket = min(max(<int>(bits >> 21) - FIRST_BUCKET, 0), N_BUCKETS - 1)
            counts[bucket] += 1
            hessians[bucket] += hessian
            squares[bucket] += sums[2 * i] * sums[2 * i]
    memset(sums, 0, 2 * n * sizeof(double))
    for bucket in range(N_BUCKETS):
        if counts[bucket]:
            counts[used], squares[used] = counts[bucket], squares[bucket]
            hessians[used] = hessians[bucket] / counts[used]
            used += 1
    out[0], out[1] = 0, penalty
    while penalty < 10000:
        gain = 0
        for bucket in range(used):
            mean = hessians[bucket]
            gain += squares[bucket] / (mean + penalty) - counts[bucket] * log1p(mean / penalty)
        if gain / 2 > out[0]:
            out[0], out[1] = gain / 2, penalty
        penalty *= 2.5


cdef void weigh(
    const Table* table, const int32_t* term, int most_order, const float* derivatives,
    int n_outputs, int bits, int64_t first, int64_t last, double* sums, double* out,
) noexcept nogil:
    """A term with more cells than 2**bits is hashed, which slightly understates its gain."""
    cdef int64_t[MOST_ENTRIES] keys
    cdef double[MOST_ENTRIES] values
    cdef int64_t row, n_cells = 1
    cdef int i, k, n, order = 0, width = 2 * n_outputs
    cdef bint listed = False
    cdef const float* of_rows
    cdef double* cell
    while order < most_order and term[order] >= 0:
        n_cells *= table.known.views[term[order]].size
        listed |= table.fields[table.known.views[term[order]].field].starts != NULL
        order += 1
    cdef bint hashed = n_cells > <int64_t>1 << bits
    n_cells = min(n_cells, <int64_t>1 << bits)
    for row in range(first, last if listed else 0):
        of_rows = derivatives + row * width
        for i in range(row_entries(table, term, order, row, keys, values)):
            if hashed:
                keys[i] = <int64_t>(mix64(keys[i]) >> (64 - bits))
            cell = sums + width * (keys[i] + 1)
            for k in range(n_outputs):
                cell[2 * k] += values[i] * of_rows[2 * k]
                cell[2 * k + 1] += values[i] * values[i] * of_rows[2 * k + 1]
    while not listed and first < last:
        n = <int>min(BLOCK, last - first)
        block_keys(table, term, order, first, n, keys)
        for i in range(n if hashed else 0):
            keys[i] = <int64_t>(mix64(keys[i]) >> (64 - bits)) | keys[i] >> 63
        of_rows = derivatives + first * width
        # Rows without an entry go to a spare first cell, which saves a branch.
        if n_outputs == 1:
            for i in range(n):
                cell = sums + 2 * (keys[i] + 1)
                cell[0], cell[1] = cell[0] + of_rows[2 * i], cell[1] + of_rows[2 * i + 1]
        else:
            for i in range(n):
                cell = sums + width * (keys[i] + 1)
                for k in range(width):
                    cell[k] += of_rows[i * width + k]
        first += n
    if last == table.n_rows:
        best_evidence(sums + width, n_cells * n_outputs, out)


@cython.final
cdef class CodedRows:
    """Rows split into fields, each `(positions, starts, values)`, with the fields' views."""

    cdef Table table
    cdef object held

    def __init__(self, fields, views, merges, int64_t n_rows):
        memory = np.zeros(len(fields) * sizeof(Field), np.uint8)
        cdef Field* field = <Field*>pointer(memory, cnp.NPY_UINT8, 0)
        self.held = memory, fields, views, merges
        self.table = Table(views_of(views, merges), field, n_rows)
        for positions, starts, values in fields:
            size = n_rows if starts is None else starts[n_rows]
            field.positions = <int32_t*>pointer(positions, cnp.NPY_INT32, size)
            field.complete = positions.min(initial=0) >= 0
            if starts is not None:
                field.starts = <int64_t*>pointer(starts, cnp.NPY_INT64, n_rows + 1)
                field.values = <double*>pointer(values, cnp.NPY_FLOAT64, size)
            field += 1

    def gains(
        self, const int32_t[:, ::1] terms, derivatives, double[:, ::1] sums, int bits,
        int64_t first=0, int64_t last=-1,
    ):
        """Each term's gain and best penalty. A term lists its views, padded with -1.

        `derivatives` holds each row's gradient and Hessian by output. `sums` has a row per thread,
        zero for 2**bits cells after a spare one. With at most one term per thread, the rows may
        come in stretches from `first` to `last`, and only the final one gives a result.
        """
        if last < 0 or last > self.table.n_rows:
            last = self.table.n_rows
        cdef bint whole = first == 0 and last == self.table.n_rows
        cdef int n_outputs = derivatives.shape[1], n_threads = sums.shape[0]
        cdef float* given = <float*>pointer(
            derivatives, cnp.NPY_FLOAT32, 2 * n_outputs * self.table.n_rows
        )
        result = np.empty((terms.shape[0], 2))
        cdef double* out = <double*>pointer(result, cnp.NPY_FLOAT64, 0)
        cdef int64_t t
        for t in prange(terms.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
            weigh(
                &self.table, &terms[t, 0], terms.shape[1], given, n_outputs, bits, first, last,
                &sums[thread_number() if whole else t, 0], out + 2 * t,
            )
        return result

    def keys(self, const int32_t[::1] term):
        """Each row's key, or -1, in a term whose fields have no bags or values."""
        result = np.empty(self.table.n_rows, np.int64)
        cdef int64_t* out = <int64_t*>pointer(result, cnp.NPY_INT64, 0)
        cdef int64_t first = 0
        while first < self.table.n_rows:
            block_keys(
                &self.table, &term[0], term.shape[0], first,
                <int>min(BLOCK, self.table.n_rows - first), out + first,
            )
            first += BLOCK
        return result

    def entries(self, const int32_t[::1] term, int64_t n_entries):
        """The keys and values of any term, row after row."""
        result = np.empty(n_entries + MOST_ENTRIES, np.int64), np.empty(n_entries + MOST_ENTRIES)
        cdef int64_t* keys = <int64_t*>pointer(result[0], cnp.NPY_INT64, 0)
        cdef double* values = <double*>pointer(result[1], cnp.NPY_FLOAT64, 0)
        cdef int64_t row, done = 0, visits = 0
        for row in range(self.table.n_rows):
            allow_interrupt(&visits, 1 + n_entries // self.table.n_rows)
            done += row_entries(
                &self.table, &term[0], term.shape[0], row, keys + done, values + done
            )
        return result[0][:done], result[1][:done]


def number_keys(const int64_t[::1] keys):
    """Number the distinct keys as they come, leaving -1 alone. Returns the numbers and the keys."""
    cdef int64_t i, n = keys.shape[0], visits = 0
    cdef uint64_t at, mask = (2 << int(n).bit_length()) - 1
    cdef int32_t n_distinct = 0
    numbers_array, distinct_array = np.empty(n, np.int32), np.empty(n, np.int64)
    cdef int32_t[::1] numbers = numbers_array, places = np.zeros(mask + 1, np.int32)
    cdef int64_t[::1] distinct = distinct_array
    with nogil:
        for i in range(n):
            allow_interrupt(&visits, 1)
            if keys[i] < 0:
                numbers[i] = -1
                continue
            at = mix64(keys[i]) & mask
            while places[at] and distinct[places[at] - 1] != keys[i]:
                at = (at + 1) & mask
            if not places[at]:
                distinct[n_distinct] = keys[i]
                n_distinct += 1
                places[at] = n_distinct
            numbers[i] = places[at] - 1
    return numbers_array, distinct_array[:n_distinct].copy()


def group_by_cell(
    const int32_t[::1] rows, const int32_t[::1] cells, const double[::1] values, int64_t n_cells
):
    """The CSC arrays of entries that come row after row. Those of one row and cell are summed."""
    cdef int64_t i, at, visits = 0
    starts_array = np.zeros(n_cells + 1, np.int64)
    cdef int64_t[::1] starts = starts_array
    cdef int32_t[::1] last_rows = np.full(n_cells, -1, np.int32)
    with nogil:
        for i in range(rows.shape[0]):
            allow_interrupt(&visits, 1)
            starts[cells[i] + 1] += last_rows[cells[i]] != rows[i]
            last_rows[cells[i]] = rows[i]
    np.cumsum(starts_array, out=starts_array)
    rows_array = np.empty(starts[n_cells], np.int32)
    values_array = np.empty(starts[n_cells], np.float32)
    cdef int32_t[::1] grouped_rows = rows_array
    cdef float[::1] grouped_values = values_array
    cdef int64_t[::1] ends = starts_array.copy()
    with nogil:
        for i in range(rows.shape[0]):
            allow_interrupt(&visits, 1)
            at = ends[cells[i]]
            if at > starts[cells[i]] and grouped_rows[at - 1] == rows[i]:
                grouped_values[at - 1] += <float>values[i]
            else:
                grouped_rows[at], grouped_values[at] = rows[i], <float>values[i]
                ends[cells[i]] = at + 1
    return starts_array, rows_array, values_array
