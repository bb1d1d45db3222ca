from libc.stdint cimport int64_t, uint8_t

from skdisc._columns.keys cimport Key


cdef enum:
    RUN = 256  # the most cells that kernels read at a time


cdef enum Storage:
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64
    FLOAT32
    FLOAT64
    TEXT32  # Arrow's string: int32 offsets
    TEXT64  # large_string
    TEXT_VIEW  # string_view
    KEYS
    NULLS


cdef struct Chunk:
    int64_t start  # its first row in the column
    int64_t length
    Storage storage
    const char* data  # numbers, offsets, views or keys
    int64_t stride
    const uint8_t* text  # what offsets point into
    const uint8_t** buffers  # what views point into
    const uint8_t* valid  # a bit per cell, or NULL
    int64_t first_bit
    int64_t ticks  # per second, if the integers are times
    const int64_t* stored_rows  # if sparse: the rows that `data` holds; the others are 0
    int64_t n_stored
    const Chunks* dictionary  # if the integers are positions in it


cdef struct Chunks:
    Chunk* chunks
    int64_t n_chunks
    int64_t length


cdef class Cells:
    cdef Chunks source
    cdef list owners

    cdef Chunk* append(self, Storage storage, int64_t length, object owner) except NULL


cdef const Chunk* plain_chunk(const Chunks* source, int64_t row, int64_t n) noexcept nogil
cdef void read_keys(const Chunks* source, int64_t row, int64_t n, Key* keys) noexcept nogil
cdef void read_numbers(const Chunks* source, int64_t row, int64_t n, double* out) noexcept nogil
