"""Parses a block of whole svmlight lines, one part of it per thread."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memmove

import numpy as np

from skdisc._core.arrays cimport Csr, has_type, pointer, set_column, set_value
from skdisc._core.machine cimport share_start

cnp.import_array()

ctypedef const uint8_t* Text


cdef extern from "skdisc/_svmlight/decimal_text.h" nogil:
    enum:
        SKDISC_TEXT_PADDING
    Text read_whole "skdisc_read_whole" (Text at, uint64_t* value)
    Text read_real "skdisc_read_real" (Text at, bint is_float64, double* value, int* overflow)


cpdef enum Fault:
    NONE
    BAD_LABEL
    LABEL_OVERFLOW
    BAD_QUERY
    NO_QUERY
    BAD_PAIR
    ID_TOO_SMALL
    ID_TOO_LARGE
    BAD_VALUE
    VALUE_OVERFLOW
    UNWANTED_WEIGHT
    NO_WEIGHT
    BAD_WEIGHT


cdef struct Record:
    double label
    double weight
    int64_t query
    int64_t length
    int64_t offset  # of its line in the block


PADDING = SKDISC_TEXT_PADDING
RECORD = np.dtype(
    [("label", "f8"), ("weight", "f8"), ("query", "i8"), ("length", "i8"), ("offset", "i8")]
)


cdef struct Task:
    Text text
    Csr entries  # without an indptr
    Record* records
    uint64_t base
    bint wants_query
    bint wants_weight


cdef struct Part:
    int64_t start  # in bytes
    int64_t stop
    int64_t first_row
    int64_t first_entry
    int64_t n_rows  # an upper bound until the part is parsed, as is n_entries
    int64_t n_entries
    int64_t n_lines
    int64_t n_cols
    int64_t disordered
    int64_t fault
    int64_t fault_offset


cdef inline bint is_break(uint8_t byte) noexcept nogil:
    return byte == c'\n' or byte == c'\r'


cdef inline bint is_blank(uint8_t byte) noexcept nogil:
    return byte == c' ' or byte == c'\t' or byte == c'\v' or byte == c'\f'


cdef inline bint ends_row(uint8_t byte) noexcept nogil:
    return is_break(byte) or byte == c'#'


cdef inline bint ends_word(uint8_t byte) noexcept nogil:
    return is_blank(byte) or ends_row(byte)


cdef inline Text skip_blanks(Text at) noexcept nogil:
    while is_blank(at[0]):
        at += 1
    return at


cdef void measure_part(Text text, Part* part) noexcept nogil:
    """Every row takes a line break, and every entry a colon."""
    cdef Text at = text + part.start
    cdef int64_t left = part.stop - part.start
    cdef int i, n
    cdef uint8_t breaks, colons  # bytes, so that the compiler vectorises the loop
    while left:
        n, breaks, colons = <int>min(left, 240), 0, 0
        for i in range(n):
            breaks += <uint8_t>(at[i] == c'\n') | <uint8_t>(at[i] == c'\r')
            colons += <uint8_t>(at[i] == c':')
        part.n_rows += breaks
        part.n_entries += colons
        at += n
        left -= n


cdef Text fail(const Task* task, Part* part, Fault fault, Text word) noexcept nogil:
    part.fault, part.fault_offset = fault, word - task.text
    return NULL


cdef inline Text read_query(Text at, int64_t* query) noexcept nogil:
    cdef bint negative = at[0] == c'-'
    cdef uint64_t size = 0
    at = read_whole(at + (negative or at[0] == c'+'), &size)
    if at == NULL or not ends_word(at[0]) or size > <uint64_t>INT64_MAX + negative:
        return NULL
    query[0] = <int64_t>(0 - size if negative else size)
    return at


cdef inline Text read_weight(Text at, double* weight) noexcept nogil:
    cdef int overflow = 0
    at = read_real(at, True, weight, &overflow)
    return at if at != NULL and ends_word(at[0]) and 0 <= weight[0] < INFINITY else NULL


cdef inline Text read_head(const Task* task, Part* part, Text word, Record* row) noexcept nogil:
    """Reads the label, weight and query id. Returns their end, or NULL on a fault."""
    cdef int overflow = 0
    cdef Text at = read_real(word, True, &row.label, &overflow)
    if at == NULL or not (ends_word(at[0]) or at[0] == c':'):
        return fail(task, part, LABEL_OVERFLOW if overflow else BAD_LABEL, word)
    if task.wants_weight != (at[0] == c':'):
        return fail(task, part, NO_WEIGHT if task.wants_weight else UNWANTED_WEIGHT, word)
    row.weight = 1
    if task.wants_weight:
        at = read_weight(at + 1, &row.weight)
        if at == NULL:
            return fail(task, part, BAD_WEIGHT, word)
    word = skip_blanks(at)
    row.query = 0
    if memcmp(word, b"qid:", 4) != 0:
        return fail(task, part, NO_QUERY, word) if task.wants_query else word
    if task.wants_query:
        at = read_query(word + 4, &row.query)
        return at if at != NULL else fail(task, part, BAD_QUERY, word)
    while not ends_word(word[0]):
        word += 1
    return word


cdef inline Text read_pairs(const Task* task, Part* part, Text at, Record* row) noexcept nogil:
    """Reads a row's entries. Returns their end, or NULL on a fault."""
    cdef Csr entries = task.entries
    cdef int64_t first = part.first_entry + part.n_entries, k = first
    cdef uint64_t column = 0, base = task.base, n_cols = 0
    cdef double value = 0
    cdef int overflow = 0
    cdef Text word = skip_blanks(at)
    while not ends_row(word[0]):
        at = read_whole(word + 1 if word[0] == c'+' else word, &column)
        if at == NULL or at[0] != c':':
            return fail(task, part, BAD_PAIR, word)
        if column < base:
            return fail(task, part, ID_TOO_SMALL, word)
        column -= base
        if column >= <uint64_t>entries.n_cols:
            return fail(task, part, ID_TOO_LARGE, word)
        at = read_real(at + 1, entries.is_float64, &value, &overflow)
        if at == NULL or not ends_word(at[0]):
            return fail(task, part, VALUE_OVERFLOW if overflow else BAD_VALUE, word)
        if column < n_cols:
            part.disordered = True
        else:
            n_cols = column + 1
        set_column(&entries, k, <int64_t>column)
        set_value(&entries, k, value)
        k += 1
        word = skip_blanks(at)
    row.length = k - first
    part.n_entries += row.length
    part.n_cols = max(part.n_cols, <int64_t>n_cols)
    return word


cdef void parse_part(const Task* task, Part* shared) noexcept nogil:
    cdef Part part = shared[0]  # a copy, as neighbouring parts share a cache line
    cdef Text at = task.text + part.start
    cdef Text stop = task.text + part.stop
    cdef Record* row
    part.n_rows = part.n_entries = part.n_lines = part.n_cols = part.disordered = part.fault = 0
    while at < stop:
        if at[0] == 0xEF and at[1] == 0xBB and at[2] == 0xBF:  # joined files have several marks
            at += 3
        at = skip_blanks(at)
        if not ends_row(at[0]):
            row = task.records + part.first_row + part.n_rows
            row.offset = at - task.text
            at = read_head(task, &part, at, row)
            if at != NULL:
                at = read_pairs(task, &part, at, row)
            if at == NULL:
                break
            part.n_rows += 1
        while not is_break(at[0]):
            at += 1
        at += 2 if at[0] == c'\r' and at + 1 < stop and at[1] == c'\n' else 1
        part.n_lines += 1
    shared[0] = part


cdef void move(char* items, size_t size, int64_t to, int64_t start, int64_t n) noexcept nogil:
    if to != start:
        memmove(items + to * size, items + start * size, n * size)


cdef class Block:
    """The first `size` bytes of `text`, which end with a line break and are followed by PADDING.

    The text must not change while the block is in use.
    """

    cdef readonly int64_t max_rows, max_entries
    cdef readonly int64_t n_rows, n_entries, n_lines, n_cols, fault, fault_offset
    cdef readonly bint disordered
    cdef object owners
    cdef Text text
    cdef Part* parts
    cdef int n_parts

    def __cinit__(self, text, int64_t size, int n_threads):
        self.text = <Text>pointer(text, cnp.NPY_UINT8, size)
        if not (0 < size <= text.size - PADDING and is_break(self.text[size - 1])):
            raise ValueError("A block must end with a line break, followed by padding.")
        self.n_parts = max(n_threads, 1)
        parts = np.zeros(self.n_parts * sizeof(Part) // 8, np.int64)
        self.parts = <Part*>pointer(parts, cnp.NPY_INT64, 0)
        self.owners = text, parts

        cdef int i
        cdef int64_t start = 0, middle
        cdef Text found
        for i in range(self.n_parts):
            middle = max(start, share_start(size, i + 1, self.n_parts))
            found = <Text>memchr(self.text + middle, c'\n', size - middle)
            self.parts[i].start = start
            self.parts[i].stop = start = size if found == NULL else found + 1 - self.text
        for i in prange(self.n_parts, nogil=True, num_threads=self.n_parts, schedule="static"):
            measure_part(self.text, self.parts + i)
        for i in range(self.n_parts):
            self.parts[i].first_row, self.parts[i].first_entry = self.max_rows, self.max_entries
            self.max_rows += self.parts[i].n_rows
            self.max_entries += self.parts[i].n_entries

    def parse(
        self, data, indices, int64_t max_cols, bint zero_based, bint wants_query, bint wants_weight
    ):
        """Fill the start of `data` and `indices`, and return a RECORD per row.

        If `fault` is then set, `fault_offset` is where the first bad word starts.
        """
        cdef Task task
        cdef Csr* entries = &task.entries
        records = np.empty(self.max_rows * sizeof(Record) // 8, np.int64)
        task.text, task.base, task.wants_query = self.text, not zero_based, wants_query
        task.wants_weight = wants_weight
        task.records = <Record*>pointer(records, cnp.NPY_INT64, 0)
        entries.n_cols = max_cols
        entries.is_int64 = has_type(indices, cnp.NPY_INT64)
        entries.is_float64 = has_type(data, cnp.NPY_FLOAT64)
        entries.indices = pointer(
            indices, cnp.NPY_INT64 if entries.is_int64 else cnp.NPY_INT32, self.max_entries
        )
        entries.data = pointer(
            data, cnp.NPY_FLOAT64 if entries.is_float64 else cnp.NPY_FLOAT32, self.max_entries
        )
        cdef int i
        for i in prange(self.n_parts, nogil=True, num_threads=self.n_parts, schedule="static"):
            parse_part(&task, self.parts + i)
        with nogil:
            self.join_parts(&task)
        return records.view(RECORD)[:self.n_rows]

    cdef void join_parts(self, const Task* task) noexcept nogil:
        """Closes the gaps that comments, query ids and blank lines leave."""
        cdef size_t index_size = 8 if task.entries.is_int64 else 4
        cdef size_t value_size = 8 if task.entries.is_float64 else 4
        cdef char* indices = <char*>task.entries.indices
        cdef char* data = <char*>task.entries.data
        cdef Part* part
        cdef int i
        self.n_rows = self.n_entries = self.n_lines = self.n_cols = self.disordered = 0
        for i in range(self.n_parts):
            part = self.parts + i
            self.fault, self.fault_offset = part.fault, part.fault_offset
            if part.fault:
                return
            move(<char*>task.records, sizeof(Record), self.n_rows, part.first_row, part.n_rows)
            move(indices, index_size, self.n_entries, part.first_entry, part.n_entries)
            move(data, value_size, self.n_entries, part.first_entry, part.n_entries)
            self.n_rows += part.n_rows
            self.n_entries += part.n_entries
            self.n_lines += part.n_lines
            self.n_cols = max(self.n_cols, part.n_cols)
            self.disordered |= part.disordered != 0
