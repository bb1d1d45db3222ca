# The nodes that give sparse rows. Each fills `out.rows` for a batch of n rows, or notes a failure.
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from skdisc._core.arrays cimport Csr, column_at, row_start, value_at
from skdisc._crosses.complete_pairs cimport SLACK, TILE, complete_pairs, complete_tile
from skdisc._crosses.crossing cimport (
    UNTIDY,
    CrossRow,
    Entry,
    Sink,
    count_crosses,
    cross_row_on,
    emit_crosses,
    gather_row,
    is_moderate,
    scratch_bytes,
    sort_by_field,
)
from skdisc._training.examples cimport Examples, fetch_row
from skdisc._core.hashing cimport mix64
from skdisc._core.interrupts cimport interrupted
from skdisc._networks.nodes cimport Node, Output, Run, Worker, reserve


cdef inline int64_t* starts_of(const Csr* rows) noexcept nogil:
    return <int64_t*>rows.indptr


cdef inline int64_t* columns_of(const Csr* rows) noexcept nogil:
    return <int64_t*>rows.indices


cdef inline double* values_of(const Csr* rows) noexcept nogil:
    return <double*>rows.data


cdef inline int64_t size_of(const Csr* rows) noexcept nogil:
    return starts_of(rows)[rows.n_rows]


cdef inline bint reserve_rows(Worker* worker, Output* out, int64_t n, double size) noexcept nogil:
    out.rows.n_rows, out.rows.is_int64, out.rows.is_float64 = n, True, True
    out.rows.indptr = reserve(worker, &out.buffers[0], 8.0 * (n + 1))
    out.rows.indices = reserve(worker, &out.buffers[1], 8 * size)
    out.rows.data = reserve(worker, &out.buffers[2], 8 * size)
    if worker.failure:
        return False
    starts_of(&out.rows)[0] = 0
    return True


cdef inline int64_t append(Csr* rows, int64_t at, int64_t column, double value) noexcept nogil:
    columns_of(rows)[at], values_of(rows)[at] = column, value
    return at + 1


cdef inline int64_t mapped(const Node* node, int64_t column, int64_t limit) noexcept nogil:
    """What the node's runs make of a column: a number below `limit`, or -1."""
    cdef const Run* run = node.runs
    cdef int64_t half, target, n = node.n_runs
    while n > 1:
        half = n >> 1
        run += half if run[half].start <= column else 0
        n -= half
    if n == 0 or not run.start <= column < run.stop:
        return -1
    target = run.target + run.step * (column - run.start)
    return target if 0 <= target < limit else -1


cdef inline bint is_dropped(uint64_t key, int64_t column, double rate) noexcept nogil:
    """A function of the row's key alone, so masks need no storage and workers no generator."""
    return <int64_t>(mix64(key + <uint64_t>column) >> 32) < <int64_t>(rate * 4294967296.0)


cdef inline int64_t select_run(
    const Node* node, const int32_t* indices, const float* data, int64_t length, int64_t* columns,
    double* values,
) noexcept nogil:
    """Copy a row's entries in the node's one run, and return their number."""
    cdef int64_t k, n = 0, first = node.runs.start
    cdef uint64_t width = min(node.runs.stop - first, node.width)
    if length and <uint64_t>(indices[0] - first) < width > <uint64_t>(indices[length - 1] - first):
        for k in range(length):  # all are, as they are sorted
            columns[k], values[k] = indices[k] - first, data[k]
        return length
    for k in range(length):
        columns[n], values[n] = indices[k] - first, data[k]
        n += <uint64_t>(indices[k] - first) < width
    return n


cdef inline void select(
    Worker* worker, const Node* node, const Examples* data, int64_t first, int64_t n, Output* out
) noexcept nogil:
    cdef const Csr* X = &data.X
    cdef int64_t i, k, row, start, length, column, at = 0
    cdef int64_t* columns
    cdef double* values
    cdef bint plain = (
        node.n_runs == 1 and node.runs.start == node.runs.target == 0 and node.runs.step == 1
        and node.runs.stop == node.width == X.n_cols and data.binary and not X.is_int64
    )
    for i in range(first, first + n):
        at += row_start(X, data.order[i] + 1) - row_start(X, data.order[i])
    if not reserve_rows(worker, out, n, at):
        return
    at = 0
    for i in range(n):
        row = fetch_row(data, first + i)
        start = row_start(X, row)
        length = row_start(X, row + 1) - start
        if plain:
            columns, values = columns_of(&out.rows) + at, values_of(&out.rows) + at
            for k in range(length):
                columns[k], values[k] = (<int32_t*>X.indices)[start + k], 1
            at += length
        elif node.n_runs == 1 and not (data.binary or X.is_int64 or X.is_float64):
            at += select_run(
                node, <int32_t*>X.indices + start, <float*>X.data + start, length,
                columns_of(&out.rows) + at, values_of(&out.rows) + at,
            )
        else:
            for k in range(start, start + length):
                column = mapped(node, column_at(X, k), node.width)
                if column >= 0:
                    at = append(&out.rows, at, column, 1 if data.binary else value_at(X, k))
        starts_of(&out.rows)[i + 1] = at


cdef inline int64_t copy_row(
    const Csr* rows, int64_t row, int64_t shift, Csr* out, int64_t at
) noexcept nogil:
    cdef int64_t k
    for k in range(starts_of(rows)[row], starts_of(rows)[row + 1]):
        at = append(out, at, columns_of(rows)[k] + shift, values_of(rows)[k])
    return at


cdef inline void join_sparse(
    Worker* worker, const Csr* a, const Csr* b, int64_t shift, Output* out
) noexcept nogil:
    cdef int64_t i, at = 0
    if reserve_rows(worker, out, a.n_rows, size_of(a) + size_of(b)):
        for i in range(a.n_rows):
            at = copy_row(b, i, shift, &out.rows, copy_row(a, i, 0, &out.rows, at))
            starts_of(&out.rows)[i + 1] = at


cdef inline void drop_sparse(
    Worker* worker, double rate, uint64_t key, const Csr* a, Output* out
) noexcept nogil:
    cdef int64_t i, k, at = 0
    cdef uint64_t row_key
    cdef double factor = 1 / (1 - rate)
    if reserve_rows(worker, out, a.n_rows, size_of(a)):
        for i in range(a.n_rows):
            row_key = mix64(key + <uint64_t>i)
            for k in range(starts_of(a)[i], starts_of(a)[i + 1]):
                append(&out.rows, at, columns_of(a)[k], values_of(a)[k] * factor)
                at += not is_dropped(row_key, columns_of(a)[k], rate)
            starts_of(&out.rows)[i + 1] = at


cdef inline int64_t tidy_row(
    Worker* worker, Csr* rows, int64_t start, int64_t stop
) noexcept nogil:
    """Sort the last row, sum its collisions and drop its zeros. Returns its new end."""
    cdef int64_t k, n = stop - start
    cdef Entry* entries = <Entry*>reserve(worker, &worker.buffers[1], <double>n * sizeof(Entry))
    if not entries:
        return start
    for k in range(n):
        entries[k] = Entry(columns_of(rows)[start + k], 0, k, values_of(rows)[start + k])
    sort_by_field(entries, n)
    for k in range(n):
        if k + 1 < n and entries[k + 1].field == entries[k].field:
            entries[k + 1].value += entries[k].value
        elif entries[k].value != 0:
            start = append(rows, start, entries[k].field, entries[k].value)
    return start


cdef inline bint is_complete(const Node* node, const Csr* a, int64_t row) noexcept nogil:
    """Whether the row has one entry, of moderate value, in each field, and no others."""
    cdef int64_t k, first = starts_of(a)[row]
    if not node.complete_table or starts_of(a)[row + 1] - first != node.plan.n_fields:
        return False
    for k in range(node.plan.n_fields):
        if not node.plan.spans[k].start <= columns_of(a)[first + k] < node.plan.spans[k].stop:
            return False
        if not is_moderate(values_of(a)[first + k]):
            return False
    return True


cdef inline void emit_complete_pairs(
    const Node* node, int simd, const Csr* a, int64_t row, int32_t* scratch, Sink* sink
) noexcept nogil:
    """`scratch` has room for the row, its pairs and SLACK."""
    cdef int64_t i, j, n = node.plan.n_fields, n_pairs = node.plan.n_crosses
    cdef const double* factors = values_of(a) + starts_of(a)[row]
    cdef int64_t* columns = columns_of(&sink.rows) + sink.at
    cdef double* values = values_of(&sink.rows) + sink.at
    cdef bint binary = True
    for i in range(n):
        scratch[i] = <int32_t>columns_of(a)[starts_of(a)[row] + i]
        binary &= factors[i] == 1
    complete_pairs(simd, scratch, n, node.complete_table, scratch + n)
    for i in range(n_pairs):
        columns[i], values[i] = scratch[n + i], 1
    for i in range(0 if binary else n):
        for j in range(n - i - 1):
            values[j] = factors[i] * factors[i + 1 + j]
        values += n - i - 1
    sink.at += n_pairs


cdef inline void expand_complete_ones(
    Worker* worker, const Node* node, int simd, const Csr* a, Output* out
) noexcept nogil:
    """A batch of complete rows of ones, TILE rows at a time."""
    cdef int64_t first, i, k, n = node.plan.n_fields, n_kept = node.keep_inputs * n
    cdef int64_t length = n_kept + node.plan.n_crosses, size = a.n_rows * length
    cdef int32_t* tile = <int32_t*>reserve(worker, &worker.buffers[0], 4.0 * TILE * (n + length))
    if not reserve_rows(worker, out, a.n_rows, size) or interrupted(&worker.pulse, 2 * size):
        return
    cdef int32_t* crossed = tile + TILE * n
    cdef int64_t* columns = columns_of(&out.rows)
    for first in range((a.n_rows + TILE - 1) // TILE):
        first *= TILE
        for i in range(TILE):  # the last row fills a short tile
            for k in range(n):
                tile[i * n + k] = <int32_t>columns_of(a)[min(first + i, a.n_rows - 1) * n + k]
            memcpy(crossed + i * length, tile + i * n, 4 * n_kept)
        complete_tile(simd, tile, n, node.complete_table, crossed + n_kept, length)
        for k in range(min(<int64_t>TILE, a.n_rows - first) * length):
            columns[first * length + k] = crossed[k]
    for i in range(a.n_rows + 1):
        starts_of(&out.rows)[i] = i * length
    for k in range(out.n_ones, size):
        values_of(&out.rows)[k] = 1
    out.binary, out.n_ones = True, max(out.n_ones, size)


cdef inline void expand(
    Worker* worker, const Node* node, int simd, const Output* parent, Output* out
) noexcept nogil:
    cdef const Csr* a = &parent.rows
    cdef int64_t i = 0
    while parent.binary and i < a.n_rows and is_complete(node, a, i):
        i += 1
    if 0 < i == a.n_rows:
        expand_complete_ones(worker, node, simd, a, out)
    else:
        out.binary, out.n_ones = parent.binary, 0
        expand_rows(worker, node, simd, a, out)


cdef inline void expand_rows(
    Worker* worker, const Node* node, int simd, const Csr* a, Output* out
) noexcept nogil:
    cdef int64_t i, longest = 0
    cdef double size
    cdef bint complete
    cdef Sink sink
    for i in range(a.n_rows):
        longest = max(longest, starts_of(a)[i + 1] - starts_of(a)[i])
    cdef size_t n_bytes = scratch_bytes(&node.plan, longest)
    cdef char* scratch = <char*>reserve(worker, &worker.buffers[0], n_bytes)
    cdef int32_t* pairs = <int32_t*>reserve(
        worker, &worker.buffers[2], 4.0 * (node.plan.n_fields + node.plan.n_crosses + SLACK)
    )
    if worker.failure:
        return
    memset(scratch, 0, n_bytes)
    cdef CrossRow row = cross_row_on(scratch, &node.plan, longest)
    sink.at = 0
    for i in range(a.n_rows):
        complete = is_complete(node, a, i)
        if not complete:
            gather_row(&node.plan, a, i, &row)
        size = sink.at + longest
        size += node.plan.n_crosses if complete else count_crosses(&node.plan, &row)
        if not reserve_rows(worker, out, a.n_rows, size):
            return
        if interrupted(&worker.pulse, 20 * (size - sink.at)):
            return
        sink.rows, sink.flags = out.rows, 0
        if node.keep_inputs:
            sink.at = copy_row(a, i, 0, &out.rows, sink.at)
        if complete:
            emit_complete_pairs(node, simd, a, i, pairs, &sink)
        else:
            emit_crosses(&node.plan, &row, &sink)
        if sink.flags & UNTIDY:
            out.binary = False
            sink.at = tidy_row(worker, &out.rows, starts_of(&out.rows)[i], sink.at)
        starts_of(&out.rows)[i + 1] = sink.at


cdef inline int64_t append_scaled(
    const Node* node, Csr* rows, int64_t at, int64_t column, double value
) noexcept nogil:
    cdef const double* pair = node.scaling + 2 * column  # factor and centre
    return append(rows, at, column, (value - pair[1]) * pair[0] if pair[0] else value)


cdef inline void scale(Worker* worker, const Node* node, const Csr* a, Output* out) noexcept nogil:
    """A centred column that a row lacks is a zero, and so gets an entry too."""
    cdef int64_t i, k, column, due, at = 0
    if not node.scaling:
        out.rows = a[0]
        return
    if not reserve_rows(worker, out, a.n_rows, size_of(a) + <double>a.n_rows * node.n_centred):
        return
    for i in range(a.n_rows):
        due = 0
        for k in range(starts_of(a)[i], starts_of(a)[i + 1]):
            column = columns_of(a)[k]
            while due < node.n_centred and node.centred[due] <= column:
                if node.centred[due] < column:
                    at = append_scaled(node, &out.rows, at, node.centred[due], 0)
                due += 1
            at = append_scaled(node, &out.rows, at, column, values_of(a)[k])
        for k in range(due, node.n_centred):
            at = append_scaled(node, &out.rows, at, node.centred[k], 0)
        starts_of(&out.rows)[i + 1] = at


cdef inline void split(Worker* worker, const Node* node, const Csr* a, Output* out) noexcept nogil:
    """A row for each field of each row, by a counting sort."""
    cdef int64_t i, k, field, bag, n_bags = a.n_rows * node.n_bags
    cdef int64_t* bags = <int64_t*>reserve(worker, &worker.buffers[0], 8.0 * size_of(a))
    if not reserve_rows(worker, out, n_bags + 1, size_of(a)):
        return
    cdef int64_t* starts = starts_of(&out.rows)
    memset(starts, 0, 8 * (n_bags + 2))
    for i in range(a.n_rows):
        for k in range(starts_of(a)[i], starts_of(a)[i + 1]):
            field = mapped(node, columns_of(a)[k], node.n_bags)
            bags[k] = -1 if field < 0 else i * node.n_bags + field
            if field >= 0:
                starts[bags[k] + 2] += 1
    for bag in range(n_bags):
        starts[bag + 2] += starts[bag + 1]
    for k in range(size_of(a)):
        if bags[k] >= 0:
            bag = bags[k] + 1
            starts[bag] = append(&out.rows, starts[bag], columns_of(a)[k], values_of(a)[k])
    out.rows.n_rows = n_bags
