# What another kernel needs to read a table's cells by the encoder's rules.
from libc.stdint cimport int32_t, int64_t

from skdisc._columns.cells cimport Chunks
from skdisc._core.arrays cimport Csr
from skdisc._table.field_rules cimport Found, Rule


cdef struct Task:  # a field and its input, for one call
    Rule rule
    const Chunks* source
    Csr ready
    void* codes  # where `EncodingPlan.code` writes
    bint is_int16


cdef class EncodingPlan:
    cdef Rule* rules
    cdef readonly tuple fields
    cdef readonly int64_t width
    cdef tuple keys
    cdef tuple places  # of each field's cell in a row that is a list
    cdef int64_t n_keys
    cdef list trees  # they own what the rules point to


cdef int set_task(Task* task, const Rule* rule, object given, int64_t n_rows) except -1
cdef void find(const Task* task, int64_t row, int64_t n, Found* found, int simd) noexcept nogil
cdef bint find_columns(
    const Task* task, int64_t row, int64_t n, int32_t* columns, int simd
) noexcept nogil
