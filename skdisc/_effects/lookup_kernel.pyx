"""Scores a table's rows a tile at a time: cells become codes, and codes pick weights."""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport NAN, exp, isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memset

import numpy as np

from skdisc._columns.cells cimport RUN
from skdisc._core.arrays cimport Csr, column_at, csr_of, pointer, row_start, value_at
from skdisc._core.hashing cimport mix64
from skdisc._core.interrupts cimport Pulse, interrupted, raise_pending
from skdisc._core.machine cimport thread_number
from skdisc._table.field_rules cimport LINEAR, NOTHING, READY, REFUSED, VALUE, Found, Rule
from skdisc._table.one_hot cimport EncodingPlan, Task, find, find_columns, set_task
from skdisc._training.row_losses cimport EXP, MANY_CLASSES, SIGMOID, TWO_CLASSES, softmax

cnp.import_array()


cdef enum:
    TILE_CELLS = 32768  # more would push the codes out of the cache; fewer, reload the tables
    TILES_PER_TURN = 8  # that a thread takes at once, so that it reads memory in long runs
    STEP_NANOSECONDS = 4  # about, for a cell or a weight; it only spaces the looks for Ctrl-C
    MAX_AXES = 64


cdef enum Form:  # of a field's entries in a row; a table takes the last form among its fields'
    ONE_HOT
    VALUED  # at most one, with a value
    BAG


cdef struct Axis:
    int64_t field
    int64_t size
    const int32_t* digits  # by code; NULL if the code is the digit
    double centre


cdef struct Entry:
    int64_t key  # -1 if free
    int64_t cell


cdef struct TableView:
    const Axis* axes
    int64_t n_axes
    const double* weights  # cells x outputs
    const Entry* dictionary  # NULL if every key is a cell
    uint64_t mask


cdef struct Job:  # one call
    const TableView* tables
    int64_t n_tables
    const Rule* rules
    int64_t n_fields
    const double* intercept
    int64_t n_outputs
    bint narrow  # values are rounded to float32
    const Task* tasks  # NULL if the rows are `encoded`
    Csr encoded
    int64_t n_rows
    int64_t tile
    const double* offsets
    int link
    double* out
    int simd
    Pulse* pulse


cdef struct Tile:  # one thread's
    int64_t first_row
    int64_t n
    int32_t* codes  # fields x rows: 0 for no entry, or else 1 + its position
    double* values  # likewise, for the valued fields
    double* scores  # rows x outputs
    int64_t steps  # not yet told to the pulse
    int64_t bad_row  # the first that this thread could not score


cdef inline bint is_valued(const Rule* rule) noexcept nogil:
    return rule.method in (VALUE, LINEAR)


cdef inline Form form_of(const Job* job, int64_t field) noexcept nogil:
    if job.tasks and job.tasks[field].rule.method == READY:
        return BAG
    return VALUED if is_valued(&job.rules[field]) else ONE_HOT


cdef inline double rounded(const Job* job, double value) noexcept nogil:
    return <float>value if job.narrow else value


cdef inline bint stopped(const Job* job, Tile* tile, int64_t steps) noexcept nogil:
    """Threads share the pulse, so they seldom write to it."""
    tile.steps += steps
    if tile.steps < 1 << 16:
        return job.pulse.stopped
    steps, tile.steps = tile.steps, 0
    return interrupted(job.pulse, STEP_NANOSECONDS * steps)


cdef void read_cells(const Job* job, Tile* tile, int64_t field) noexcept nogil:
    """A cell that is refused spoils its row's score."""
    cdef const Task* task = &job.tasks[field]
    cdef int32_t* codes = tile.codes + field * job.tile
    cdef double* values = tile.values + field * job.tile
    cdef int64_t i
    if task.rule.method == NOTHING:
        memset(codes, 0, tile.n * sizeof(int32_t))
    elif is_valued(&task.rule):
        find(task, tile.first_row, tile.n, <Found*>values, job.simd)
        for i in range(tile.n):
            codes[i], values[i] = 1, rounded(job, values[i])
            if task.rule.method == LINEAR and values[i] != values[i]:
                codes[i], values[i] = 2, 1
    elif task.rule.method != READY:
        if not find_columns(task, tile.first_row, tile.n, codes, job.simd):
            for i in range(tile.n):
                if codes[i] == REFUSED:
                    tile.scores[i * job.n_outputs] = NAN
                codes[i] = max(codes[i], 0)


cdef void read_encoded(const Job* job, Tile* tile) noexcept nogil:
    cdef const Csr* X = &job.encoded
    cdef int64_t i, field, entry, end, position, at
    for i in range(tile.n):
        entry, end = row_start(X, tile.first_row + i), row_start(X, tile.first_row + i + 1)
        for field in range(job.n_fields):
            at = field * job.tile + i
            tile.codes[at], tile.values[at] = 0, 0
            position = column_at(X, entry) - job.rules[field].first_column if entry < end else -1
            if 0 <= position < job.rules[field].width:
                tile.codes[at], tile.values[at] = <int32_t>position + 1, value_at(X, entry)
                entry += 1


cdef inline int64_t cell_of(const TableView* table, int64_t key) noexcept nogil:
    """0 for a key that is not listed."""
    cdef uint64_t at = mix64(key) & table.mask
    while table.dictionary[at].key != key and table.dictionary[at].key >= 0:
        at = (at + 1) & table.mask
    return table.dictionary[at].cell


cdef inline int64_t digit_of(const Axis* axis, int64_t code) noexcept nogil:
    return axis.digits[code] if axis.digits else code


cdef const int32_t* dense_cells(
    const Job* job, const Tile* tile, const TableView* table, int32_t* cells
) noexcept nogil:
    cdef const int32_t* codes
    cdef const int32_t* digits
    cdef int32_t size
    cdef int64_t i, j, n = tile.n
    for j in range(table.n_axes):
        codes = tile.codes + table.axes[j].field * job.tile
        digits, size = table.axes[j].digits, <int32_t>table.axes[j].size
        if table.n_axes == 1 and not digits:
            return codes
        if j == 0:
            memset(cells, 0, n * sizeof(int32_t))
        if digits:
            for i in range(n):
                cells[i] = cells[i] * size + digits[codes[i]]
        else:
            for i in range(n):
                cells[i] = cells[i] * size + codes[i]
    return cells


cdef const int32_t* listed_cells(
    const Job* job, const Tile* tile, const TableView* table, int32_t* cells
) noexcept nogil:
    """A dictionary's cells start at 1, after one of zeros."""
    cdef int64_t i, j, key, digit
    for i in range(tile.n):
        key = 0
        for j in range(table.n_axes):
            digit = digit_of(&table.axes[j], tile.codes[table.axes[j].field * job.tile + i])
            if digit == 0:
                cells[i] = 0
                break
            key = key * (table.axes[j].size - 1) + digit - 1
        else:
            cells[i] = <int32_t>cell_of(table, key)
    return cells


cdef inline const int32_t* cells_of(
    const Job* job, const Tile* tile, const TableView* table, int32_t* room
) noexcept nogil:
    """For fields with at most one entry in a row."""
    if table.dictionary:
        return listed_cells(job, tile, table, room)
    return dense_cells(job, tile, table, room)


cdef void add_four(const Job* job, Tile* tile, const TableView* tables) noexcept nogil:
    """Four tables of one-hot fields, with one load and one store of each score."""
    cdef int32_t[4][RUN] room
    cdef const int32_t* cells[4]
    cdef const double* weights[4]
    cdef const double* rows[4]
    cdef double* scores = tile.scores
    cdef int64_t i, j, k, n = tile.n, n_outputs = job.n_outputs
    for j in range(4):
        cells[j], weights[j] = cells_of(job, tile, &tables[j], room[j]), tables[j].weights
    if n_outputs == 1:
        for i in range(n):
            for j in range(4):
                rows[j] = weights[j] + cells[j][i]
            scores[i] = scores[i] + rows[0][0] + rows[1][0] + rows[2][0] + rows[3][0]
        return
    for i in range(n):
        for j in range(4):
            rows[j] = weights[j] + cells[j][i] * n_outputs
        for k in range(n_outputs):
            scores[k] = scores[k] + rows[0][k] + rows[1][k] + rows[2][k] + rows[3][k]
        scores += n_outputs


cdef void add_singles(const Job* job, Tile* tile, const TableView* table) noexcept nogil:
    """One table of fields with at most one entry in a row."""
    cdef int32_t[RUN] room
    cdef double[RUN] products
    cdef const int32_t* cells = cells_of(job, tile, table, room)
    cdef const double* weights = table.weights
    cdef const double* values
    cdef double* scores = tile.scores
    cdef int64_t i, j, k, n = tile.n, n_outputs = job.n_outputs
    for i in range(n):
        products[i] = 1
    for j in range(table.n_axes):
        values = tile.values + table.axes[j].field * job.tile
        for i in range(n if form_of(job, table.axes[j].field) == VALUED else 0):
            products[i] *= values[i]
    if n_outputs == 1:
        for i in range(n):
            scores[i] += products[i] * weights[cells[i]]
        return
    for i in range(n):
        for k in range(n_outputs):
            scores[i * n_outputs + k] += products[i] * weights[cells[i] * n_outputs + k]


cdef void add_products(
    const Job* job, Tile* tile, const TableView* table, int64_t i, int64_t j, int64_t key,
    double product,
) noexcept nogil:
    """For row i of any fields: go on from axis j with each of its entries."""
    cdef int64_t k, n_outputs = job.n_outputs
    if j == table.n_axes:
        key = cell_of(table, key) if table.dictionary else key
        for k in range(n_outputs):
            tile.scores[i * n_outputs + k] += product * table.weights[key * n_outputs + k]
        return
    cdef const Axis* axis = &table.axes[j]
    cdef const Csr* bags = NULL
    cdef int64_t skipped = table.dictionary != NULL, at = axis.field * job.tile + i
    cdef int64_t start = 0, stop = 0, code = 0
    cdef Form form = form_of(job, axis.field)
    cdef double value = 0
    key = key * (axis.size - skipped) - skipped
    if form == BAG:
        bags = &job.tasks[axis.field].ready
        start, stop = row_start(bags, tile.first_row + i), row_start(bags, tile.first_row + i + 1)
    elif tile.codes[at]:
        code, value = tile.codes[at], tile.values[at] if form == VALUED else 1
    if axis.centre != 0:
        if start < stop:
            value = rounded(job, value_at(bags, start))
        code, value = 1, value - axis.centre
    if code:
        add_products(job, tile, table, i, j + 1, key + digit_of(axis, code), product * value)
    elif not stopped(job, tile, (stop - start) * n_outputs):
        for k in range(start, stop):
            add_products(
                job, tile, table, i, j + 1, key + digit_of(axis, column_at(bags, k) + 1),
                product * rounded(job, value_at(bags, k)),
            )


cdef inline Form form_among(const Job* job, const TableView* tables, int64_t n) noexcept nogil:
    cdef Form form = ONE_HOT
    cdef const Axis* axis
    cdef int64_t i, j
    for i in range(n):
        for j in range(tables[i].n_axes):
            axis = &tables[i].axes[j]
            form = max(form, BAG if axis.centre != 0 else form_of(job, axis.field))
    return form


cdef void add_tables(const Job* job, Tile* tile) noexcept nogil:
    cdef const TableView* table = job.tables
    cdef const TableView* end = job.tables + job.n_tables
    cdef int64_t i
    while table < end:
        if end - table >= 4 and form_among(job, table, 4) == ONE_HOT:
            add_four(job, tile, table)
            table += 4
            continue
        if form_among(job, table, 1) != BAG:
            add_singles(job, tile, table)
        else:
            for i in range(tile.n):
                add_products(job, tile, table, i, 0, 0, 1)
        table += 1


cdef void apply_link(double* scores, int64_t n, int64_t n_outputs, int link) noexcept nogil:
    """Every step of the sigmoid is monotone, so rounding cannot reverse two probabilities."""
    cdef int64_t i
    cdef double against
    if link == TWO_CLASSES:
        for i in range(n - 1, -1, -1):
            against = exp(-scores[i])
            scores[2 * i], scores[2 * i + 1] = 1 / (1 + 1 / against), 1 / (1 + against)
    elif link == MANY_CLASSES:
        for i in range(n):
            softmax(scores + i * n_outputs, <int>n_outputs)
    elif link == SIGMOID:
        for i in range(n * n_outputs):
            scores[i] = 1 / (1 + exp(-scores[i]))
    elif link == EXP:
        for i in range(n * n_outputs):
            scores[i] = exp(scores[i])


cdef void score_tile(const Job* job, Tile* tile) noexcept nogil:
    """A row's weights are added in one order, whatever the tile and the input's container."""
    cdef int64_t i, k, n_outputs = job.n_outputs
    cdef double* scores = job.out + tile.first_row * (2 if job.link == TWO_CLASSES else n_outputs)
    tile.scores = scores
    memset(scores, 0, tile.n * n_outputs * sizeof(double))
    if not job.tasks:
        read_encoded(job, tile)
    for i in range(job.n_fields if job.tasks else 0):
        read_cells(job, tile, i)
    add_tables(job, tile)
    for i in range(tile.n):
        for k in range(n_outputs):
            scores[i * n_outputs + k] += job.intercept[k]
            if not isfinite(scores[i * n_outputs + k]):
                tile.bad_row = min(tile.bad_row, tile.first_row + i)
    for i in range(tile.n * n_outputs if job.offsets else 0):
        scores[i] += job.offsets[tile.first_row * n_outputs + i]
    apply_link(scores, tile.n, n_outputs, job.link)


cdef void score_rows(const Job* job, Tile* own, int64_t row, int64_t stop) noexcept nogil:
    cdef Tile tile = own[0]  # off the cache line that the threads' tiles share
    cdef int64_t steps = job.tile * (job.n_fields + job.n_tables * job.n_outputs)
    while row < min(stop, tile.bad_row) and not stopped(job, &tile, steps):
        tile.first_row, tile.n = row, min(job.tile, job.n_rows - row)
        score_tile(job, &tile)
        row += job.tile
    own[0] = tile


cdef inline cnp.ndarray room_for(cnp.npy_intp n_bytes):
    return cnp.PyArray_EMPTY(1, &n_bytes, cnp.NPY_UINT8, 0)


cdef int64_t run(Job job, offsets, int link, out, int n_threads) except -2:
    """Returns the first row without a finite score, or -1."""
    if link == TWO_CLASSES and job.n_outputs != 1:
        raise ValueError("Two classes take one output.")
    cdef int64_t part, width = 2 if link == TWO_CLASSES else job.n_outputs, bad_row = job.n_rows
    cdef Pulse pulse = Pulse(0, False)
    job.link, job.pulse = link, &pulse
    job.out = <double*>pointer(out, cnp.NPY_FLOAT64, job.n_rows * width)
    if offsets is not None:
        job.offsets = <double*>pointer(offsets, cnp.NPY_FLOAT64, job.n_rows * job.n_outputs)
    job.tile = max(1, min(job.n_rows, RUN, max(32, TILE_CELLS // job.n_fields // 16 * 16)))
    cdef int64_t n_cells = job.n_fields * job.tile
    cdef int64_t turn = job.tile * max(1, min(TILES_PER_TURN, job.n_rows // job.tile // n_threads))
    memory = room_for(n_threads * (sizeof(Tile) + n_cells * (sizeof(double) + sizeof(int32_t))))
    cdef Tile* tiles = <Tile*>cnp.PyArray_DATA(memory)
    cdef double* values = <double*>(tiles + n_threads)
    cdef int32_t* codes = <int32_t*>(values + n_threads * n_cells)
    for part in range(n_threads):
        tiles[part] = Tile(0, 0, codes + part * n_cells, values + part * n_cells, NULL, 0, bad_row)
    if n_threads == 1:
        with nogil:
            score_rows(&job, tiles, 0, job.n_rows)
    else:
        for part in prange(
            (job.n_rows + turn - 1) // turn, nogil=True, num_threads=n_threads, schedule="dynamic"
        ):
            score_rows(&job, tiles + thread_number(), part * turn, (part + 1) * turn)
    raise_pending()
    for part in range(n_threads):
        bad_row = min(bad_row, tiles[part].bad_row)
    return bad_row if bad_row < job.n_rows else -1


@cython.final
cdef class Scorer:
    """The tables of `compile_tables`, whose contents it trusts, over an encoder's plan.

    Its methods fill `out`, and return the first row that has no finite score, or -1.
    """

    cdef Job job
    cdef EncodingPlan plan
    cdef list held

    def __cinit__(self, EncodingPlan plan not None, list tables, intercept, bint narrow):
        n_axes = sum([len(table.axes) for table in tables])
        self.plan = plan
        self.held = [room_for(len(tables) * sizeof(TableView)), room_for(n_axes * sizeof(Axis))]
        self.held += [tables, intercept]
        cdef TableView* made = <TableView*>cnp.PyArray_DATA(self.held[0])
        cdef Axis* axes = <Axis*>cnp.PyArray_DATA(self.held[1])
        self.job.tables, self.job.n_tables = made, len(tables)
        self.job.rules, self.job.n_fields = plan.rules, len(plan.fields)
        self.job.n_outputs, self.job.narrow = len(intercept), narrow
        self.job.intercept = <double*>pointer(intercept, cnp.NPY_FLOAT64, self.job.n_outputs)
        for table in tables:
            self.set_table(made, axes, table)
            axes += made.n_axes
            made += 1

    cdef int set_table(self, TableView* made, Axis* axes, table) except -1:
        made[0] = TableView(axes, len(table.axes), NULL, NULL, 0)
        weights = table.weights
        if len(weights) >= INT32_MAX or made.n_axes > MAX_AXES:
            raise ValueError("A field or a cross is too large to look up; use fewer hash_bits.")
        for axis in table.axes:
            axes[0] = Axis(axis.field, axis.size, NULL, axis.centre)
            if axis.digits is not None:
                axes.digits = <int32_t*>pointer(
                    axis.digits, cnp.NPY_INT32, self.plan.fields[axis.field].width + 1
                )
            axes += 1
        if table.keys is not None:
            weights = np.vstack([np.zeros(self.job.n_outputs), weights])
            self.held += [weights, set_dictionary(made, table.keys)]
        made.weights = <double*>pointer(weights, cnp.NPY_FLOAT64, len(weights) * self.job.n_outputs)
        return 0

    def score(self, list inputs, int64_t n_rows, offsets, int link, out, int n_threads, int simd):
        """From one input per field, as for `EncodingPlan.encode`."""
        cdef Job job = self.job
        cdef int64_t field
        if len(inputs) != job.n_fields:
            raise ValueError("There must be one input for each field.")
        memory = room_for(job.n_fields * sizeof(Task))
        cdef Task* tasks = <Task*>cnp.PyArray_DATA(memory)
        for field in range(job.n_fields):
            if inputs[field] is not None:
                set_task(&tasks[field], &job.rules[field], inputs[field], n_rows)
                tasks[field].rule.first_column = 1
            elif job.rules[field].method == NOTHING or n_rows == 0:
                tasks[field].rule.method = NOTHING
            else:
                raise ValueError("There must be one input for each field.")
        job.tasks, job.n_rows, job.simd = tasks, n_rows, simd
        return run(job, offsets, link, out, n_threads)

    def score_encoded(self, csr, offsets, int link, out):
        """From the rows of `encode_records`, which have at most one entry in a field."""
        cdef Job job = self.job
        job.encoded = csr_of(csr)
        job.n_rows = job.encoded.n_rows
        return run(job, offsets, link, out, 1)


cdef object set_dictionary(TableView* table, const int64_t[::1] keys):
    """Returns the array that holds it. A free entry points to the cell of zeros."""
    cdef int64_t i
    cdef uint64_t at
    table.mask = (1 << int(2 * keys.shape[0]).bit_length()) - 1
    dictionary = np.tile(np.array([-1, 0], np.int64), table.mask + 1)
    cdef Entry* entries = <Entry*>cnp.PyArray_DATA(dictionary)
    for i in range(keys.shape[0]):
        at = mix64(keys[i]) & table.mask
        while entries[at].key >= 0:
            at = (at + 1) & table.mask
        entries[at] = Entry(keys[i], i + 1)
    table.dictionary = entries
    return dictionary
