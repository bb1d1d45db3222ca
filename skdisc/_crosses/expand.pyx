"""Writes a matrix's crosses: one pass to count them, one to fill the result.

Rows go through crossing.pxd, except complete ones under "pairs", which complete_pairs.h takes.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from skdisc._core.arrays cimport (
    Csr,
    column_at,
    row_start,
    csr_of,
    set_row_start,
    set_value,
    value_at,
)
from skdisc._crosses.complete_pairs cimport SLACK, TILE, complete_pairs, complete_tile
from skdisc._crosses.crossing cimport (
    OVERFLOWED,
    UNTIDY,
    CrossRow,
    CrossRules,
    Sink,
    count_crosses,
    cross_row_on,
    emit_crosses,
    flag_extreme,
    gather_row,
    is_moderate,
    is_ordinary,
    plan_of,
    put,
    scratch_bytes,
    table_of,
)
from skdisc._core.machine cimport share_start, thread_number

cnp.import_array()


cdef enum:
    MAX_PARTS = 64  # more than threads, as bags make rows uneven
    PADDING = 128  # keeps the threads' scratch on separate cache lines


cdef struct Part:  # a range of rows
    int64_t first, end
    double n_entries, longest
    int64_t start  # in the result
    int64_t overflowing_row
    bint untidy
    bint complete  # every row is


cdef inline bint is_complete(
    const CrossRules* plan, const Csr* rows, int64_t number
) noexcept nogil:
    """Whether a row with int32 indices has one entry in each span, and no others."""
    cdef int64_t k, first = row_start(rows, number)
    cdef const int32_t* columns = <int32_t*>rows.indices + first
    if row_start(rows, number + 1) - first != plan.n_fields:
        return False
    for k in range(plan.n_fields):
        if not plan.spans[k].start <= columns[k] < plan.spans[k].stop:
            return False
    return True


cdef inline void set_ones(Csr out, int64_t start, int64_t end) noexcept nogil:
    cdef int64_t k
    for k in range(start, end):
        set_value(&out, k, 1)


cdef inline bint set_pair_values(
    Csr rows, int64_t first, int64_t end, bint keep_inputs, Csr out, int64_t at
) noexcept nogil:
    """The values for a complete row. False if they need checks."""
    cdef int64_t i, j
    cdef double value
    for i in range(first, end):
        value = value_at(&rows, i)
        if not is_moderate(value):
            return False
        if keep_inputs:
            set_value(&out, at, value)
            at += 1
    for i in range(first, end):
        value = value_at(&rows, i)
        for j in range(end - i - 1):
            set_value(&out, at + j, value * value_at(&rows, i + 1 + j))
        at += end - i - 1
    return True


@cython.final
cdef class Expansion:
    """One canonical matrix on its way through the crosses: call `count`, then `fill`."""

    cdef object tables, csr  # they own what `plan` and `rows` point to
    cdef CrossRules plan
    cdef Csr rows
    cdef bint keep_inputs, binary
    cdef const int64_t* complete_table  # NULL unless complete rows can take the short cut
    cdef int64_t complete_length
    cdef int instruction_set
    cdef Part[MAX_PARTS] parts
    cdef int n_parts
    cdef int64_t longest_input
    cdef size_t bytes_per_thread
    cdef readonly double n_entries, longest_row
    cdef readonly bint untidy

    def __cinit__(self, tables, csr, bint keep_inputs, int instruction_set):
        cdef int64_t row, length, longest = 0
        self.tables, self.csr, self.keep_inputs = tables, csr, keep_inputs
        self.plan, self.rows = plan_of(tables), csr_of(csr)
        self.binary, self.instruction_set = csr.binary, instruction_set
        if tables.complete is not None and not self.rows.is_int64:
            self.complete_table = table_of(tables.complete)
            self.complete_length = self.plan.n_crosses + keep_inputs * self.plan.n_fields
        for row in range(self.rows.n_rows):
            length = row_start(&self.rows, row + 1) - row_start(&self.rows, row)
            longest = max(longest, length)
        self.longest_input = longest
        self.bytes_per_thread = scratch_bytes(&self.plan, longest) + PADDING

    cdef char* new_scratch(self, int n_threads) except NULL:
        cdef char* scratch = <char*>calloc(n_threads, self.bytes_per_thread)
        if scratch == NULL:
            raise MemoryError
        return scratch

    cdef inline char* thread_scratch(self, char* scratch) noexcept nogil:
        return scratch + thread_number() * self.bytes_per_thread

    cdef void count_part(self, Part* part, char* scratch) noexcept nogil:
        cdef CrossRow row = cross_row_on(scratch, &self.plan, self.longest_input)
        cdef Csr rows = self.rows
        cdef int64_t number
        cdef double length, total = 0, longest = 0
        cdef bint complete = True
        for number in range(part.first, part.end):
            if self.complete_table != NULL and is_complete(&self.plan, &rows, number):
                length = self.plan.n_crosses
            else:
                complete = False
                gather_row(&self.plan, &rows, number, &row)
                length = count_crosses(&self.plan, &row)
            if self.keep_inputs:
                length += row_start(&rows, number + 1) - row_start(&rows, number)
            total += length
            longest = max(longest, length)
        part.n_entries, part.longest, part.complete = total, longest, complete

    cdef bint fill_complete_row(self, int64_t number, const Csr* out, int64_t at) noexcept nogil:
        """The short cut for "pairs" of what encoders usually give. False if it does not apply."""
        cdef int64_t n = self.plan.n_fields, first = row_start(&self.rows, number)
        cdef const int32_t* columns = <int32_t*>self.rows.indices + first
        cdef int32_t* written = <int32_t*>out.indices + at
        if not is_complete(&self.plan, &self.rows, number):
            return False
        if self.binary:
            set_ones(out[0], at, at + self.complete_length)
        elif not set_pair_values(self.rows, first, first + n, self.keep_inputs, out[0], at):
            return False
        if self.keep_inputs:
            memcpy(written, columns, n * sizeof(int32_t))
            written += n
        complete_pairs(self.instruction_set, columns, n, self.complete_table, written)
        return True

    cdef bint fill_tile(self, int64_t number, const Csr* out, int64_t at) noexcept nogil:
        """`fill_complete_row` for TILE rows that are known to be complete."""
        cdef int64_t n = self.plan.n_fields, first = row_start(&self.rows, number)
        cdef int64_t i, k, length = self.complete_length, n_kept = self.keep_inputs * n
        cdef const int32_t* columns = <int32_t*>self.rows.indices + first
        cdef int32_t* written = <int32_t*>out.indices + at
        if self.binary:
            set_ones(out[0], at, at + TILE * length)
        for i in range(TILE):
            if not self.binary and not set_pair_values(
                self.rows, first + i * n, first + i * n + n, self.keep_inputs, out[0],
                at + i * length,
            ):
                return False
            for k in range(n_kept):
                written[i * length + k] = columns[i * n + k]
            set_row_start(out, number + i + 1, at + (i + 1) * length)
        complete_tile(
            self.instruction_set, columns, n, self.complete_table, written + n_kept, length
        )
        return True

    cdef bint starts_tile(self, const Part* part, int64_t number) noexcept nogil:
        cdef int64_t i
        if part.end - number < TILE:
            return False
        for i in range(0 if part.complete else TILE):
            if not is_complete(&self.plan, &self.rows, number + i):
                return False
        return True

    cdef void fill_part(self, Part* part, const Csr* out, char* scratch) noexcept nogil:
        cdef CrossRow row = cross_row_on(scratch, &self.plan, self.longest_input)
        cdef Csr rows = self.rows
        cdef Sink sink = Sink(out[0], part.start, 0)
        cdef int64_t number, k, done = part.first
        cdef double value
        cdef int64_t last_short_cut = -1
        if self.complete_table != NULL and not out.is_int64:
            # Its vectors must not spill into the next part.
            last_short_cut = part.start + <int64_t>part.n_entries - self.complete_length - SLACK
        part.overflowing_row = -1
        for number in range(part.first, part.end):
            if number < done:
                continue
            if sink.at <= last_short_cut and (number - part.first) % TILE == 0:
                if self.starts_tile(part, number) and self.fill_tile(number, out, sink.at):
                    sink.at += TILE * self.complete_length
                    done = number + TILE
                    continue
            if sink.at <= last_short_cut and self.fill_complete_row(number, out, sink.at):
                sink.at += self.complete_length
                set_row_start(out, number + 1, sink.at)
                continue
            if self.keep_inputs:
                for k in range(row_start(&rows, number), row_start(&rows, number + 1)):
                    value = value_at(&rows, k)
                    if not is_ordinary(&sink, value):
                        flag_extreme(&sink, value, isfinite(value))
                    put(&sink, column_at(&rows, k), value)
            gather_row(&self.plan, &rows, number, &row)
            emit_crosses(&self.plan, &row, &sink)
            set_row_start(out, number + 1, sink.at)
            if sink.flags & OVERFLOWED:
                part.overflowing_row = number
                break
        part.untidy = sink.flags & UNTIDY

    def count(self, int n_threads):
        """Set `n_entries` and `longest_row`, as they are before collisions are summed."""
        cdef char* scratch = self.new_scratch(n_threads)
        cdef int i
        self.n_parts = min((self.rows.n_rows + 15) // 16, MAX_PARTS)
        for i in range(self.n_parts):
            self.parts[i].first = share_start(self.rows.n_rows, i, self.n_parts)
            self.parts[i].end = share_start(self.rows.n_rows, i + 1, self.n_parts)
        with nogil:
            if n_threads == 1:  # even a team of one costs a small call dearly
                for i in range(self.n_parts):
                    self.count_part(&self.parts[i], scratch)
            else:
                for i in prange(self.n_parts, num_threads=n_threads, schedule="dynamic"):
                    self.count_part(&self.parts[i], self.thread_scratch(scratch))
        free(scratch)
        self.n_entries = self.longest_row = 0
        for i in range(self.n_parts):
            self.n_entries += self.parts[i].n_entries
            self.longest_row = max(self.longest_row, self.parts[i].longest)

    def fill(self, result, int n_threads):
        """Write the rows and set `untidy`. Returns the first row that overflows, or -1."""
        cdef Csr out = csr_of(result)
        cdef int64_t start = 0
        cdef int i
        if out.n_rows != self.rows.n_rows or len(result.indices) < self.n_entries:
            raise ValueError("The result is too small for the crosses.")
        for i in range(self.n_parts):
            self.parts[i].start = start
            start += <int64_t>self.parts[i].n_entries
        set_row_start(&out, 0, 0)
        cdef char* scratch = self.new_scratch(n_threads)
        with nogil:
            if n_threads == 1:
                for i in range(self.n_parts):
                    self.fill_part(&self.parts[i], &out, scratch)
            else:
                for i in prange(self.n_parts, num_threads=n_threads, schedule="dynamic"):
                    self.fill_part(&self.parts[i], &out, self.thread_scratch(scratch))
        free(scratch)
        for i in range(self.n_parts):
            if self.parts[i].overflowing_row >= 0:
                return self.parts[i].overflowing_row
            self.untidy |= self.parts[i].untidy
        return -1
