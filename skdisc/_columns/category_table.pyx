"""The category table: distinct values, numbered as they come, with their counts."""

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy, memset

from skdisc._columns.cells cimport KEYS, RUN, Cells, Chunk, read_keys
from skdisc._columns.keys cimport INTEGER, Key, object_of

cnp.import_array()

cdef int64_t ROWS_BETWEEN_SIGNALS = 4096 * RUN


cdef class CategoryTable:
    def __cinit__(self):
        if not resize(&self.table, 60):
            raise MemoryError

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.table.size):
            free(<void*>self.table.keys[i].text)
        free(self.table.places)
        free(self.table.keys)
        free(self.table.counts)
        free(self.table.direct)

    def __len__(self):
        return self.table.size

    def count(self, Cells cells not None, int64_t limit=INT64_MAX):
        """Add these cells, stopping soon after there are more than `limit` values."""
        cdef Key[RUN] keys
        cdef HashTable* table = &self.table
        cdef int64_t row = 0, i, n, id = 0
        table.n_direct = 0
        with nogil:
            while row < cells.source.length and table.size <= limit and id >= 0:
                n = min(RUN, cells.source.length - row)
                read_keys(&cells.source, row, n, keys)
                row += n
                if row % ROWS_BETWEEN_SIGNALS == 0:
                    with gil:
                        PyErr_CheckSignals()
                for i in range(n):
                    id = find_place(table, &keys[i]).id
                    if id < 0:
                        id = add_key(table, &keys[i])
                        if id < 0:
                            break
                    table.counts[id] += 1
        if id < 0:
            raise MemoryError("There is no room for so many categories; hash the column instead.")
        return self

    def ids(self, Cells cells not None):
        """The id of each cell's value, or -1."""
        cdef Key[RUN] keys
        cdef int64_t row = 0, i, n
        ids = np.empty(cells.source.length, np.int32)
        cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(ids)
        with nogil:
            while row < cells.source.length:
                n = min(RUN, cells.source.length - row)
                read_keys(&cells.source, row, n, keys)
                for i in range(n):
                    out[row + i] = find_place(&self.table, &keys[i]).id
                row += n
        return ids

    def index_integers(self):
        """Let integers that lie close together be found by position, without hashing."""
        cdef HashTable* table = &self.table
        cdef int64_t i, lowest = INT64_MAX, highest = INT64_MIN
        for i in range(table.size):
            if table.keys[i].tag == INTEGER:
                lowest = min(lowest, <int64_t>table.keys[i].word)
                highest = max(highest, <int64_t>table.keys[i].word)
        cdef uint64_t span = <uint64_t>highest - <uint64_t>lowest
        if table.direct or lowest > highest or span > <uint64_t>(16 * table.size + 256):
            return self
        table.direct = <int32_t*>malloc((span + 1) * sizeof(int32_t))
        if table.direct == NULL:
            raise MemoryError
        memset(table.direct, 0xFF, (span + 1) * sizeof(int32_t))
        table.lowest, table.n_direct = lowest, span + 1
        for i in range(table.size):
            if table.keys[i].tag == INTEGER:
                table.direct[table.keys[i].word - table.lowest] = <int32_t>i
        return self

    def values(self):
        """By id: int64 if all are such, else objects, with None for missing."""
        cdef int64_t i, size = self.table.size
        integers = np.empty(size, np.int64)
        cdef int64_t* out = <int64_t*>cnp.PyArray_DATA(integers)
        for i in range(size):
            if self.table.keys[i].tag != INTEGER:
                return np.array([object_of(&self.table.keys[i]) for i in range(size)], object)
            out[i] = <int64_t>self.table.keys[i].word
        return integers

    def counts(self):
        counts = np.empty(self.table.size, np.int64)
        memcpy(cnp.PyArray_DATA(counts), self.table.counts, self.table.size * sizeof(int64_t))
        return counts

    def cells(self):
        """The values by id, in place: nothing may be added to the table afterwards."""
        cdef Cells cells = Cells()
        cdef Chunk* chunk = cells.append(KEYS, self.table.size, self)
        chunk.data, chunk.stride = <const char*>self.table.keys, sizeof(Key)
        return cells


cdef inline void occupy(HashTable* table, int64_t id) noexcept nogil:
    cdef const Key* key = &table.keys[id]
    cdef Place* place = find_place(table, key)
    place.word, place.tag, place.id = key.word, <int32_t>key.tag, <int32_t>id


cdef bint resize(HashTable* table, int shift) noexcept nogil:
    cdef size_t n_places = <size_t>1 << (64 - shift)
    cdef int64_t id
    cdef Key* keys = <Key*>realloc(table.keys, n_places // 2 * sizeof(Key))
    if keys == NULL:
        return False
    table.keys = keys
    cdef int64_t* counts = <int64_t*>realloc(table.counts, n_places // 2 * sizeof(int64_t))
    if counts == NULL:
        return False
    table.counts = counts
    cdef Place* places = <Place*>malloc(n_places * sizeof(Place))
    if places == NULL:
        return False
    memset(places, 0xFF, n_places * sizeof(Place))
    free(table.places)
    table.places, table.shift = places, shift
    for id in range(table.size):
        occupy(table, id)
    return True


cdef int64_t add_key(HashTable* table, const Key* key) noexcept nogil:
    """Give a new key the next id; -1 if memory or the ids run out."""
    cdef int64_t id = table.size, n_places = <int64_t>1 << (64 - table.shift)
    cdef uint8_t* text = NULL
    # A small table is kept emptier: memory is cheap there, and each collision is a missed branch.
    cdef int64_t capacity = n_places // (8 if n_places <= 8192 else 2)
    if id >= INT32_MAX or (id >= capacity and not resize(table, table.shift - 1)):
        return -1
    if key.tag > 8:
        text = <uint8_t*>malloc(key.tag)
        if text == NULL:
            return -1
        memcpy(text, key.text, key.tag)
    table.keys[id].word, table.keys[id].tag, table.keys[id].text = key.word, key.tag, text
    table.counts[id] = 0
    table.size += 1
    occupy(table, id)
    return id
