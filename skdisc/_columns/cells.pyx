"""A column's cells, read where they lie: in NumPy arrays, Arrow buffers or a sparse matrix."""

import numpy as np

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport (
    INT64_MIN,
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
    uintptr_t,
)
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from skdisc._core.arrays cimport pointer
from skdisc._columns.keys cimport (
    INTEGER,
    MISSING,
    Key,
    number_of,
    object_of,
    set_number,
    set_real,
    set_seconds,
    set_short_text,
    set_text,
    set_unsigned,
)
from skdisc._core.machine cimport prefetch

cnp.import_array()

cdef dict STORAGES = {
    np.dtype(code): storage
    for storage, code in enumerate("i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split())
}


cdef class Cells:
    """Chunks of cells, end to end. `valid` is None or (bitmap, position of the first bit)."""

    def __cinit__(self):
        self.owners = []

    def __dealloc__(self):
        free(self.source.chunks)

    def __len__(self):
        return self.source.length

    cdef Chunk* append(self, Storage storage, int64_t length, object owner) except NULL:
        cdef int64_t n = self.source.n_chunks
        cdef Chunk* chunks = self.source.chunks
        if n & (n - 1) == 0:
            chunks = <Chunk*>realloc(chunks, (2 * n + 1) * sizeof(Chunk))
            if chunks == NULL:
                raise MemoryError
            self.source.chunks = chunks
        self.owners.append(owner)
        memset(&chunks[n], 0, sizeof(Chunk))
        chunks[n].start, chunks[n].length, chunks[n].storage = self.source.length, length, storage
        self.source.n_chunks += 1
        self.source.length += length
        return &chunks[n]

    def add_nulls(self, int64_t length):
        self.append(NULLS, length, None)
        return self

    def add_numbers(self, values, valid=None, int64_t ticks=0, Cells dictionary=None):
        """Integers count 1 / `ticks` seconds, or are positions in `dictionary`, if given."""
        if dictionary is not None and 32 * len(dictionary) <= len(values):
            dictionary = as_keys(dictionary)
        cdef Chunk* chunk = add_array(self, values, len(values), (valid, dictionary))
        set_validity(chunk, valid)
        chunk.ticks = ticks
        if dictionary is not None:
            chunk.dictionary = &dictionary.source
        return self

    def add_sparse(self, values, rows, int64_t length):
        """`values` at the sorted `rows`, and zeros elsewhere."""
        cdef const int64_t* stored = <int64_t*>pointer(rows, cnp.NPY_INT64, len(values))
        cdef Chunk* chunk = add_array(self, values, length, rows)
        chunk.stored_rows, chunk.n_stored = stored, len(values)
        return self

    def add_text(self, offsets, text, valid):
        cdef bint large = offsets.itemsize == 8
        cdef Chunk* chunk = self.append(
            TEXT64 if large else TEXT32, len(offsets) - 1, (offsets, text, valid)
        )
        chunk.data = <char*>pointer(offsets, cnp.NPY_INT64 if large else cnp.NPY_INT32, 1)
        chunk.text = <uint8_t*>pointer(text, cnp.NPY_UINT8, offsets[chunk.length])
        set_validity(chunk, valid)
        return self

    def add_text_views(self, views, list buffers, valid):
        """`views` has four int32 per cell."""
        addresses = np.array(
            [<uintptr_t>pointer(buffer, cnp.NPY_UINT8, 0) for buffer in buffers], np.uintp
        )
        cdef Chunk* chunk = self.append(
            TEXT_VIEW, len(views) // 4, (views, buffers, addresses, valid)
        )
        chunk.data = <char*>pointer(views, cnp.NPY_INT32, 0)
        chunk.buffers = <const uint8_t**>cnp.PyArray_DATA(addresses)
        set_validity(chunk, valid)
        return self

    def first_present(self):
        """The first row that is not missing, or -1."""
        cdef Key key
        cdef int64_t row
        for row in range(self.source.length):
            read_keys(&self.source, row, 1, &key)
            if key.tag != MISSING:
                return row
        return -1

    def value(self, int64_t row):
        cdef Key key
        if not 0 <= row < self.source.length:
            raise IndexError(row)
        read_keys(&self.source, row, 1, &key)
        return object_of(&key)

    def take(self, const int64_t[::1] rows):
        """The cells of a few rows, read once and for all."""
        cdef Cells taken = Cells()
        cdef int64_t i
        keys = np.empty(rows.shape[0] * sizeof(Key), np.uint8)
        cdef Chunk* chunk = taken.append(KEYS, rows.shape[0], (self, keys))
        chunk.data, chunk.stride = cnp.PyArray_BYTES(keys), sizeof(Key)
        for i in range(rows.shape[0]):
            if not 0 <= rows[i] < self.source.length:
                raise IndexError(rows[i])
            read_keys(&self.source, rows[i], 1, <Key*>chunk.data + i)
        return taken

    def to_list(self):
        return [self.value(row) for row in range(self.source.length)]

    def to_floats(self):
        """float64, with NaN for missing cells and times in seconds."""
        floats = np.empty(self.source.length)
        cdef double* out = <double*>pointer(floats, cnp.NPY_FLOAT64, 0)
        cdef int64_t row = 0
        with nogil:
            while row < self.source.length:
                read_numbers(&self.source, row, min(RUN, self.source.length - row), out + row)
                row += RUN
        return floats

    def to_own_floats(self):
        """Like `to_floats`, but float32 if every chunk is."""
        cdef const Chunk* chunk
        cdef int64_t number, i
        for number in range(self.source.n_chunks):
            chunk = &self.source.chunks[number]
            if chunk.storage != FLOAT32 or chunk.stored_rows:
                return self.to_floats()
        floats = np.empty(self.source.length, np.float32)
        cdef float* out = <float*>pointer(floats, cnp.NPY_FLOAT32, 0)
        with nogil:
            for number in range(self.source.n_chunks):
                chunk = &self.source.chunks[number]
                load_floats(chunk.data, chunk.stride, chunk.length, out)
                for i in range(chunk.length if chunk.valid else 0):
                    out[i] = NAN if is_null(chunk, i) else out[i]
                out += chunk.length
        return floats


cdef inline void load_floats(const char* at, int64_t stride, int64_t n, float* out) noexcept nogil:
    cdef int64_t i
    if stride == 4:
        memcpy(out, at, 4 * n)
        return
    for i in range(n):
        out[i] = (<const float*>(at + i * stride))[0]


cdef Chunk* add_array(Cells cells, cnp.ndarray values, int64_t length, object owner) except NULL:
    if cnp.PyArray_NDIM(values) != 1 or not values.flags.aligned:
        raise ValueError("Expected an aligned one-dimensional array.")
    cdef Chunk* chunk = cells.append(STORAGES[values.dtype], length, (values, owner))
    chunk.data, chunk.stride = cnp.PyArray_BYTES(values), cnp.PyArray_STRIDE(values, 0)
    return chunk


cdef Cells as_keys(Cells cells):
    """The same cells, read once and for all."""
    cdef Cells ready = Cells()
    keys = np.empty(cells.source.length * sizeof(Key), np.uint8)
    cdef Chunk* chunk = ready.append(KEYS, cells.source.length, (cells, keys))
    chunk.data, chunk.stride = cnp.PyArray_BYTES(keys), sizeof(Key)
    if chunk.length:
        read_keys(&cells.source, 0, chunk.length, <Key*>chunk.data)
    return ready


cdef int set_validity(Chunk* chunk, object valid) except -1:
    if valid is not None:
        bitmap, chunk.first_bit = valid
        chunk.valid = <uint8_t*>pointer(
            bitmap, cnp.NPY_UINT8, (chunk.first_bit + chunk.length + 7) // 8
        )
    return 0


cdef inline const Chunk* chunk_at(const Chunks* source, int64_t row) noexcept nogil:
    cdef int64_t low = 0, high = source.n_chunks, middle
    while high - low > 1:
        middle = (low + high) // 2
        if source.chunks[middle].start <= row:
            low = middle
        else:
            high = middle
    return &source.chunks[low]


cdef const Chunk* plain_chunk(const Chunks* source, int64_t row, int64_t n) noexcept nogil:
    """The chunk that holds these rows, if there is one and its `data` needs no decoding."""
    cdef const Chunk* chunk = chunk_at(source, row)
    if chunk.valid or chunk.ticks or chunk.stored_rows or chunk.dictionary:
        return NULL
    return chunk if row + n <= chunk.start + chunk.length else NULL


cdef inline bint is_null(const Chunk* chunk, int64_t i) noexcept nogil:
    i += chunk.first_bit
    return chunk.valid != NULL and not (chunk.valid[i >> 3] >> (i & 7)) & 1


cdef inline void read_stored(Storage storage, const char* at, Key* key) noexcept nogil:
    if storage == INT64:
        set_number(key, INTEGER, (<const int64_t*>at)[0])
    elif storage == FLOAT64:
        set_real(key, (<const double*>at)[0])
    elif storage == FLOAT32:
        set_real(key, (<const float*>at)[0])
    elif storage == INT32:
        set_number(key, INTEGER, (<const int32_t*>at)[0])
    elif storage == INT16:
        set_number(key, INTEGER, (<const int16_t*>at)[0])
    elif storage == INT8:
        set_number(key, INTEGER, (<const int8_t*>at)[0])
    elif storage == UINT8:
        set_number(key, INTEGER, (<const uint8_t*>at)[0])
    elif storage == UINT16:
        set_number(key, INTEGER, (<const uint16_t*>at)[0])
    elif storage == UINT32:
        set_number(key, INTEGER, (<const uint32_t*>at)[0])
    elif storage == UINT64:
        set_unsigned(key, (<const uint64_t*>at)[0])
    elif storage == KEYS:
        key[0] = (<const Key*>at)[0]
    else:
        set_number(key, MISSING, 0)


cdef void read_text(const Chunk* shared, int64_t first, int64_t n, Key* keys) noexcept nogil:
    cdef Chunk copy = shared[0]  # so that the compiler keeps its fields in registers
    cdef const Chunk* chunk = &copy
    cdef const int32_t* offsets32 = <const int32_t*>chunk.data
    cdef const int64_t* offsets64 = <const int64_t*>chunk.data
    cdef const int32_t* view
    cdef const uint8_t* text
    cdef int64_t i, length, readable
    for i in range(first, first + n):
        if is_null(chunk, i):
            set_number(&keys[i - first], MISSING, 0)
            continue
        if chunk.storage == TEXT64:
            text, length = chunk.text + offsets64[i], offsets64[i + 1] - offsets64[i]
            readable = offsets64[first + n] - offsets64[i]
        elif chunk.storage == TEXT32:
            text, length = chunk.text + offsets32[i], offsets32[i + 1] - offsets32[i]
            readable = offsets32[first + n] - offsets32[i]
        else:
            view = <const int32_t*>chunk.data + 4 * i
            length, readable = view[0], 12
            if length <= 12:
                text = <const uint8_t*>(view + 1)
            else:
                text = chunk.buffers[view[2]] + view[3]
        if 0 < length <= 8 and readable >= 8:
            set_short_text(&keys[i - first], text, length)
        else:
            set_text(&keys[i - first], text, length)


cdef void read_sparse(const Chunk* chunk, int64_t first, int64_t n, Key* keys) noexcept nogil:
    cdef int64_t i, low = 0, high = chunk.n_stored, middle
    while low < high:
        middle = (low + high) // 2
        if chunk.stored_rows[middle] < first:
            low = middle + 1
        else:
            high = middle
    for i in range(n):
        if low < chunk.n_stored and chunk.stored_rows[low] == first + i:
            read_stored(chunk.storage, chunk.data + low * chunk.stride, &keys[i])
            low += 1
        else:
            set_number(&keys[i], INTEGER, 0)


cdef void decode(const Chunks* dictionary, int64_t n, Key* keys) noexcept nogil:
    """Replace positions by the values there; pandas marks a missing one with -1."""
    cdef const Chunk* first = dictionary.chunks
    cdef bint ready = dictionary.n_chunks == 1 and first.storage == KEYS
    cdef int64_t i
    for i in range(n):
        if keys[i].tag != INTEGER or keys[i].word >= <uint64_t>dictionary.length:
            set_number(&keys[i], MISSING, 0)
        elif ready:
            keys[i] = (<const Key*>first.data)[keys[i].word]
        else:
            read_keys(dictionary, keys[i].word, 1, &keys[i])


cdef void read_chunk(const Chunk* chunk, int64_t first, int64_t n, Key* keys) noexcept nogil:
    cdef Storage storage = chunk.storage
    cdef int64_t i
    if storage == TEXT32 or storage == TEXT64 or storage == TEXT_VIEW:
        read_text(chunk, first, n, keys)
        return
    if chunk.stored_rows:
        read_sparse(chunk, first, n, keys)
        return
    for i in range(n):
        if is_null(chunk, first + i):
            set_number(&keys[i], MISSING, 0)
        else:
            prefetch(chunk.data + (first + i + n) * chunk.stride)  # the next run
            read_stored(storage, chunk.data + (first + i) * chunk.stride, &keys[i])
    if chunk.dictionary:
        decode(chunk.dictionary, n, keys)
    elif chunk.ticks:
        for i in range(n):
            if keys[i].tag != INTEGER or <int64_t>keys[i].word == INT64_MIN:  # NumPy's NaT
                set_number(&keys[i], MISSING, 0)
            else:
                set_seconds(&keys[i], <int64_t>keys[i].word, chunk.ticks)


cdef void read_keys(const Chunks* source, int64_t row, int64_t n, Key* keys) noexcept nogil:
    cdef const Chunk* chunk = chunk_at(source, row)
    cdef int64_t count
    while n > 0:
        count = min(n, chunk.start + chunk.length - row)
        read_chunk(chunk, row - chunk.start, count, keys)
        row += count
        keys += count
        n -= count
        chunk += 1


cdef void read_numbers(const Chunks* source, int64_t row, int64_t n, double* out) noexcept nogil:
    """At most RUN cells as float64."""
    cdef Key[RUN] keys
    cdef const Chunk* chunk = chunk_at(source, row)
    cdef Storage storage = chunk.storage
    cdef int64_t i, first = row - chunk.start, stride = chunk.stride
    cdef const char* at
    if storage in (INT32, INT64, FLOAT32, FLOAT64) and first + n <= chunk.length and not (
        chunk.ticks or chunk.stored_rows or chunk.dictionary
    ):
        at = chunk.data + first * stride
        if storage == INT32:
            for i in range(n):
                out[i] = (<const int32_t*>(at + i * stride))[0]
        elif storage == INT64:
            for i in range(n):
                out[i] = <double>(<const int64_t*>(at + i * stride))[0]
        elif storage == FLOAT32:
            for i in range(n):
                out[i] = (<const float*>(at + i * stride))[0]
        else:
            for i in range(n):
                out[i] = (<const double*>(at + i * stride))[0]
        for i in range(n if chunk.valid else 0):
            if is_null(chunk, first + i):
                out[i] = NAN
        return
    read_keys(source, row, n, keys)
    for i in range(n):
        out[i] = number_of(&keys[i])
