"""The evidence for candidate terms, from one pass over the rows each.

With the loss taken as quadratic, and a normal prior of precision λ on each cell's weight, a term's
log evidence (Laplace's approximation; MacKay, 1992) is

    ½ Σ [G² / (H + λ) - log(1 + H / λ)],

where G and H are the sums of the gradients and Hessians of a cell's rows. Its gain is the largest
value over λ.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport log1pf
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from skdisc._core.arrays cimport pointer
from skdisc._core.hashing cimport mix64
from skdisc._core.interrupts cimport Pulse, interrupted, raise_pending
from skdisc._core.machine cimport thread_number
from skdisc._newton.passes cimport add_rows
from skdisc._additive.rows.views cimport Bag, View, Views, cross_with, views_of

cnp.import_array()


cpdef enum:
    MAX_ENTRIES = 4096  # of one row in one term; the caller keeps to it


cdef enum:
    BLOCK = 1024  # rows
    N_BUCKETS = 64  # of cells by Hessian: two per octave, from 2**-8
    FIRST_BUCKET = (127 - 8) * 2


cdef struct Field:
    const int32_t* positions  # one per row, -1 for none, unless there are `starts`
    const int16_t* short_positions  # in their place
    const int64_t* starts
    const double* values
    bint complete  # every row has a position


cdef struct CodedFields:
    Views known
    const Field* fields
    int64_t n_rows
    int simd


ctypedef fused position:
    int16_t
    int32_t


cdef inline void add_digits(
    const position* positions, const int32_t* merges, int64_t size, bint complete, int n,
    int64_t* keys,
) noexcept nogil:
    """A key that is negative stays so."""
    cdef int i
    if merges:  # never the first of their array, so -1 can be read
        for i in range(n):
            keys[i] = keys[i] * size + merges[positions[i]]
    else:
        for i in range(n):
            keys[i] = keys[i] * size + positions[i]
    for i in range(0 if complete else n):
        keys[i] |= <int64_t>positions[i] >> 63


cdef void block_keys(
    const CodedFields* table, const int32_t* term, int order, int64_t first, int n, int64_t* keys
) noexcept nogil:
    """The key of each of n rows, or -1, for a term whose fields have no bags or values."""
    cdef const View* view
    cdef const Field* field
    cdef const int32_t* merges
    cdef bint complete = True
    cdef int i, j
    memset(keys, 0, n * sizeof(int64_t))
    for j in range(order):
        view = table.known.views + term[j]
        field = table.fields + view.field
        merges = table.known.merges + view.merged if view.merged >= 0 else NULL
        complete &= field.complete
        if field.positions:
            add_digits(field.positions + first, merges, view.size, field.complete, n, keys)
        else:
            add_digits(field.short_positions + first, merges, view.size, field.complete, n, keys)
    for i in range(0 if complete else n):
        keys[i] |= keys[i] >> 63


cdef int64_t row_entries(
    const CodedFields* table, const int32_t* term, int order, int64_t row, int64_t* keys,
    double* values
) noexcept nogil:
    cdef const View* view
    cdef const Field* field
    cdef double one = 1
    cdef int64_t start, n = 1
    cdef int32_t only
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
            only = field.positions[row] if field.positions else field.short_positions[row]
            bag = Bag(&only, &one, only >= 0)
        n = cross_with(&table.known, view, bag, keys, values, n)
    return n


cdef void best_evidence(float* sums, int64_t n, double min_penalty, double* out) noexcept nogil:
    """The gain and the penalty that gives it, from n pairs (G, H), which are left as zeros."""
    cdef float[N_BUCKETS] counts, hessians, squares
    cdef int64_t i
    cdef uint32_t bits
    cdef float hessian, mean, penalty = <float>min_penalty
    cdef double gain
    cdef int bucket, used = 0
    for bucket in range(N_BUCKETS):
        counts[bucket] = hessians[bucket] = squares[bucket] = 0
    for i in range(n):
        hessian = sums[2 * i + 1]
        if hessian > 0:
            memcpy(&bits, &hessian, 4)
            bucket = min(max(<int>(bits >> 22) - FIRST_BUCKET, 0), N_BUCKETS - 1)
            counts[bucket] += 1
            hessians[bucket] += hessian
            squares[bucket] += sums[2 * i] * sums[2 * i]
    memset(sums, 0, 2 * n * sizeof(float))
    for bucket in range(N_BUCKETS):
        if counts[bucket]:
            hessians[used] = hessians[bucket] / counts[bucket]
            counts[used], squares[used] = counts[bucket], squares[bucket]
            used += 1
    out[0], out[1] = 0, penalty
    while penalty < 10000:
        gain = 0
        for bucket in range(used):
            mean = hessians[bucket]
            gain += squares[bucket] / (mean + penalty) - counts[bucket] * log1pf(mean / penalty)
        if gain / 2 > out[0]:
            out[0], out[1] = gain / 2, penalty
        elif out[0] > 0:
            break
        penalty *= 2.5


cdef void penalised_gain(float* sums, int64_t n, double penalty, double* out) noexcept nogil:
    """Like `best_evidence`, for the fall of the objective at one penalty."""
    cdef float[4] totals = [0, 0, 0, 0]
    cdef int64_t i
    for i in range(n):
        totals[i & 3] += sums[2 * i] * sums[2 * i] / (sums[2 * i + 1] + <float>penalty)
    memset(sums, 0, 2 * n * sizeof(float))
    out[0], out[1] = (totals[0] + totals[1] + totals[2] + totals[3]) / 2, penalty


cdef struct Scoring:
    const float* derivatives
    int n_outputs, max_order, bits
    double penalty
    bint by_evidence


cdef int64_t sum_cells(
    const CodedFields* table, const int32_t* term, Scoring how, float* sums, Pulse* pulse
) noexcept nogil:
    """Returns the number of cells. Over 2**bits are hashed, which slightly understates a gain."""
    cdef int64_t[MAX_ENTRIES] keys
    cdef double[MAX_ENTRIES] values
    cdef int64_t row, first = 0, n_cells = 1
    cdef int i, k, n, order = 0, width = 2 * how.n_outputs
    cdef bint listed = False
    cdef const float* of_rows
    cdef float* cell
    cdef float gradient, hessian
    while order < how.max_order and term[order] >= 0:
        n_cells *= table.known.views[term[order]].size
        listed |= table.fields[table.known.views[term[order]].field].starts != NULL
        order += 1
    cdef bint hashed = n_cells > <int64_t>1 << how.bits
    n_cells = min(n_cells, <int64_t>1 << how.bits)
    sums += width  # rows without an entry go to a spare first cell, which saves a branch
    for row in range(table.n_rows if listed else 0):
        of_rows, n = how.derivatives + row * width, row_entries(
            table, term, order, row, keys, values
        )
        if row % 64 == 0 and interrupted(pulse, 64.0 * (n + 4) * width):
            break
        for i in range(n):
            if hashed:
                keys[i] = <int64_t>(mix64(keys[i]) >> (64 - how.bits))
            cell = sums + width * keys[i]
            for k in range(how.n_outputs):
                cell[2 * k] += <float>values[i] * of_rows[2 * k]
                cell[2 * k + 1] += <float>(values[i] * values[i]) * of_rows[2 * k + 1]
    while not listed and first < table.n_rows:
        n = <int>min(BLOCK, table.n_rows - first)
        block_keys(table, term, order, first, n, keys)
        for i in range(n if hashed else 0):
            keys[i] = <int64_t>(mix64(keys[i]) >> (64 - how.bits)) | keys[i] >> 63
        of_rows = how.derivatives + first * width
        if how.n_outputs == 1:
            for i in range(n):
                cell, gradient, hessian = sums + 2 * keys[i], of_rows[2 * i], of_rows[2 * i + 1]
                cell[0], cell[1] = cell[0] + gradient, cell[1] + hessian
        else:
            add_rows(table.simd, width, sums, keys, of_rows, n)
        first += n
    return n_cells


cdef void weigh(
    const CodedFields* table, const int32_t* term, Scoring how, float* sums, double* out,
    Pulse* pulse
) noexcept nogil:
    cdef int64_t n_cells = sum_cells(table, term, how, sums, pulse)
    cdef int width = 2 * how.n_outputs
    sums += width
    if how.by_evidence:
        best_evidence(sums, n_cells * how.n_outputs, how.penalty, out)
    else:
        penalised_gain(sums, n_cells * how.n_outputs, how.penalty, out)
    interrupted(pulse, <double>(table.n_rows + n_cells) * (2 + width // 8))


@cython.final
cdef class CodedRows:
    """Rows split into fields, each `(positions, starts, values)`, with the fields' views."""

    cdef CodedFields table
    cdef object held

    def __init__(self, fields, views, merges, int64_t n_rows, int simd):
        memory = np.zeros(len(fields) * sizeof(Field), np.uint8)
        cdef Field* field = <Field*>pointer(memory, cnp.NPY_UINT8, 0)
        self.held = memory, fields, views, merges
        self.table = CodedFields(views_of(views, merges), field, n_rows, simd)
        for positions, starts, values in fields:
            size = n_rows if starts is None else starts[n_rows]
            if starts is None and positions.itemsize == 2:
                field.short_positions = <int16_t*>pointer(positions, cnp.NPY_INT16, size)
            else:
                field.positions = <int32_t*>pointer(positions, cnp.NPY_INT32, size)
            field.complete = positions.min(initial=0) >= 0
            if starts is not None:
                field.starts = <int64_t*>pointer(starts, cnp.NPY_INT64, n_rows + 1)
                field.values = <double*>pointer(values, cnp.NPY_FLOAT64, size)
            field += 1

    def gains(
        self, const int32_t[:, ::1] terms, derivatives, float[:, ::1] sums, int bits,
        double penalty, bint by_evidence,
    ):
        """Each term's gain and its penalty. A term lists its views, padded with -1.

        `derivatives` holds each row's gradient and Hessian by output; there is one output, or a
        multiple of 4. `sums` has a row per thread, zero for 2**bits cells after a spare one.
        The gain is the best evidence from `penalty` up, or else the objective's fall at `penalty`.
        """
        cdef int n_outputs = derivatives.shape[1], n_threads = sums.shape[0]
        if (n_outputs > 1 and n_outputs % 4) or sums.shape[1] < 2 * n_outputs * (1 + (1 << bits)):
            raise ValueError("The sums do not suit the number of outputs.")
        cdef Scoring how = Scoring(
            <float*>pointer(derivatives, cnp.NPY_FLOAT32, 2 * n_outputs * self.table.n_rows),
            n_outputs, terms.shape[1], bits, penalty, by_evidence,
        )
        result = np.empty((terms.shape[0], 2))
        cdef double* out = <double*>pointer(result, cnp.NPY_FLOAT64, 0)
        cdef Pulse pulse = Pulse(0, False)
        cdef Pulse* shared = &pulse
        cdef int64_t t
        for t in prange(terms.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
            if not shared.stopped:
                weigh(
                    &self.table, &terms[t, 0], how, &sums[thread_number(), 0], out + 2 * t, shared
                )
        raise_pending()
        return result

    def sums(self, const int32_t[::1] term, derivatives, int64_t n_cells):
        """Cells x outputs x 2: the sums of `derivatives` in each cell of a small term."""
        cdef int n_outputs = derivatives.shape[1], bits = int(n_cells).bit_length()
        cdef Scoring how = Scoring(
            <float*>pointer(derivatives, cnp.NPY_FLOAT32, 2 * n_outputs * self.table.n_rows),
            n_outputs, term.shape[0], bits, 0, False,
        )
        result = np.zeros((1 + (1 << bits), n_outputs, 2), np.float32)
        cdef float* sums = <float*>pointer(result, cnp.NPY_FLOAT32, 0)
        cdef Pulse pulse = Pulse(0, False)
        with nogil:
            sum_cells(&self.table, &term[0], how, sums, &pulse)
        raise_pending()
        return result[1 : 1 + n_cells]

    def keys(self, const int32_t[::1] term, cnp.ndarray out, int64_t shift):
        """Write each row's key, or -1, plus `shift`. The term's fields have no bags or values."""
        cdef int64_t[BLOCK] keys
        cdef int64_t i, n, first = 0, size = out.itemsize
        cdef void* data = pointer(out, cnp.PyArray_TYPE(out), self.table.n_rows)
        with nogil:
            while first < self.table.n_rows:
                n = min(BLOCK, self.table.n_rows - first)
                block_keys(&self.table, &term[0], term.shape[0], first, <int>n, keys)
                for i in range(n if size == 1 else 0):
                    (<uint8_t*>data)[first + i] = <uint8_t>(keys[i] + shift)
                for i in range(n if size == 2 else 0):
                    (<uint16_t*>data)[first + i] = <uint16_t>(keys[i] + shift)
                for i in range(n if size == 4 else 0):
                    (<uint32_t*>data)[first + i] = <uint32_t>(keys[i] + shift)
                for i in range(n if size == 8 else 0):
                    (<int64_t*>data)[first + i] = keys[i] + shift
                first += n
        return out

    def entries(self, const int32_t[::1] term, const int64_t[::1] lengths):
        """The keys and values of any term, row after row, given how many each row has."""
        cdef int64_t n_entries = np.sum(lengths)
        result = np.empty(n_entries, np.int64), np.empty(n_entries)
        cdef int64_t* keys = <int64_t*>pointer(result[0], cnp.NPY_INT64, 0)
        cdef double* values = <double*>pointer(result[1], cnp.NPY_FLOAT64, 0)
        cdef int64_t row, done = 0
        cdef Pulse pulse = Pulse(0, False)
        for row in range(self.table.n_rows):
            if interrupted(&pulse, 20.0 * (1 + lengths[row])):
                break
            if lengths[row]:  # or the products of the bags before an empty one would find no room
                done += row_entries(
                    &self.table, &term[0], term.shape[0], row, keys + done, values + done
                )
        raise_pending()
        return result


def number_keys(const int64_t[::1] keys):
    """Number the distinct keys as they come, leaving -1 alone. Returns the numbers and the keys."""
    cdef int64_t i, n = keys.shape[0]
    cdef Pulse pulse = Pulse(0, False)
    cdef uint64_t at, mask = (2 << int(n).bit_length()) - 1
    cdef int32_t n_distinct = 0
    numbers_array, distinct_array = np.empty(n, np.int32), np.empty(n, np.int64)
    cdef int32_t[::1] numbers = numbers_array, places = np.zeros(mask + 1, np.int32)
    cdef int64_t[::1] distinct = distinct_array
    with nogil:
        for i in range(n):
            if interrupted(&pulse, 20):
                break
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
    raise_pending()
    return numbers_array, distinct_array[:n_distinct].copy()


def group_by_cell(
    const int32_t[::1] rows, const int32_t[::1] cells, const double[::1] values, int64_t n_cells
):
    """The CSC arrays of entries that come row after row. Those of one row and cell are summed."""
    cdef int64_t i, at
    cdef Pulse pulse = Pulse(0, False)
    starts_array = np.zeros(n_cells + 1, np.int64)
    cdef int64_t[::1] starts = starts_array
    cdef int32_t[::1] last_rows = np.full(n_cells, -1, np.int32)
    with nogil:
        for i in range(rows.shape[0]):
            if interrupted(&pulse, 20):
                break
            starts[cells[i] + 1] += last_rows[cells[i]] != rows[i]
            last_rows[cells[i]] = rows[i]
    raise_pending()
    np.cumsum(starts_array, out=starts_array)
    rows_array = np.empty(starts[n_cells], np.int32)
    values_array = np.empty(starts[n_cells], np.float32)
    cdef int32_t[::1] grouped_rows = rows_array
    cdef float[::1] grouped_values = values_array
    cdef int64_t[::1] ends = starts_array.copy()
    with nogil:
        for i in range(rows.shape[0]):
            if interrupted(&pulse, 20):
                break
            at = ends[cells[i]]
            if at > starts[cells[i]] and grouped_rows[at - 1] == rows[i]:
                grouped_values[at - 1] += <float>values[i]
            else:
                grouped_rows[at], grouped_values[at] = rows[i], <float>values[i]
                ends[cells[i]] = at + 1
    raise_pending()
    return starts_array, rows_array, values_array
