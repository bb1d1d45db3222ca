"""Writes a matrix's crosses: one pass to count them, one to fill the result."""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from skdisc._kernels.arrays cimport Rows, column_at, row_start, rows_of, set_row_start, value_at
from skdisc._kernels.crossing cimport (
    OVERFLOWED,
    UNTIDY,
    CrossRow,
    Plan,
    Sink,
    count_crosses,
    cross_row_on,
    emit_crosses,
    flag_extreme,
    gather_row,
    is_ordinary,
    plan_of,
    put,
    scratch_bytes,
)
from skdisc._kernels.machine cimport share_start, thread_number

cnp.import_array()


cdef enum:
    MOST_PARTS = 64  # more than threads, as bags make rows uneven
    PADDING = 128  # keeps the threads' scratch on separate cache lines


cdef struct Part:  # a stretch of rows
    int64_t first, end
    double n_entries, longest
    int64_t start  # in the result
    int64_t overflowing_row
    bint untidy


@cython.final
cdef class Expansion:
    """One canonical matrix on its way through the crosses: call `count`, then `fill`."""

    cdef object tables, csr  # they own what `plan` and `rows` point to
    cdef Plan plan
    cdef Rows rows
    cdef bint keep_inputs
    cdef Part[MOST_PARTS] parts
    cdef int n_parts
    cdef int64_t longest_input
    cdef size_t room
    cdef readonly double n_entries, longest_row
    cdef readonly bint untidy

    def __cinit__(self, tables, csr, bint keep_inputs):
        cdef int64_t row, length, longest = 0
        self.tables, self.csr, self.keep_inputs = tables, csr, keep_inputs
        self.plan, self.rows = plan_of(tables), rows_of(csr)
        for row in range(self.rows.n_rows):
            length = row_start(&self.rows, row + 1) - row_start(&self.rows, row)
            longest = max(longest, length)
        self.longest_input = longest
        self.room = scratch_bytes(&self.plan, longest) + PADDING

    cdef char* new_scratch(self, int n_threads) except NULL:
        cdef char* scratch = <char*>calloc(n_threads, self.room)
        if scratch == NULL:
            raise MemoryError
        return scratch

    cdef void count_part(self, Part* part, char* scratch) noexcept nogil:
        cdef CrossRow row = cross_row_on(scratch, &self.plan, self.longest_input)
        cdef Rows rows = self.rows
        cdef int64_t number
        cdef double length, total = 0, longest = 0
        for number in range(part.first, part.end):
            gather_row(&self.plan, &rows, number, &row)
            length = count_crosses(&self.plan, &row)
            if self.keep_inputs:
                length += row_start(&rows, number + 1) - row_start(&rows, number)
            total += length
            longest = max(longest, length)
        part.n_entries, part.longest = total, longest

    cdef void fill_part(self, Part* part, const Rows* out, char* scratch) noexcept nogil:
        cdef CrossRow row = cross_row_on(scratch, &self.plan, self.longest_input)
        cdef Rows rows = self.rows
        cdef Sink sink = Sink(out[0], part.start, 0)
        cdef int64_t number, k
        cdef double value
        part.overflowing_row = -1
        for number in range(part.first, part.end):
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
        self.n_parts = min(self.rows.n_rows, MOST_PARTS)
        for i in range(self.n_parts):
            self.parts[i].first = share_start(self.rows.n_rows, i, self.n_parts)
            self.parts[i].end = share_start(self.rows.n_rows, i + 1, self.n_parts)
        with nogil:
            if n_threads == 1:  # even a team of one costs a small call dearly
                for i in range(self.n_parts):
                    self.count_part(&self.parts[i], scratch)
            else:
                for i in prange(self.n_parts, num_threads=n_threads, schedule="dynamic"):
                    self.count_part(&self.parts[i], scratch + thread_number() * self.room)
        free(scratch)
        self.n_entries = self.longest_row = 0
        for i in range(self.n_parts):
            self.n_entries += self.parts[i].n_entries
            self.longest_row = max(self.longest_row, self.parts[i].longest)

    def fill(self, result, int n_threads):
        """Write the rows and set `untidy`. Returns the first row that overflows, or -1."""
        cdef Rows out = rows_of(result)
        cdef int64_t start = 0
        cdef int i
        if out.n_rows != self.rows.n_rows or len(result.indices) < self.n_entries:
            raise ValueError("The result has too little room for the crosses.")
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
                    self.fill_part(&self.parts[i], &out, scratch + thread_number() * self.room)
        free(scratch)
        for i in range(self.n_parts):
            if self.parts[i].overflowing_row >= 0:
                return self.parts[i].overflowing_row
            self.untidy |= self.parts[i].untidy
        return -1
