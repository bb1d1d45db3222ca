from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp

from skdisc._columns.keys cimport Key


cdef struct Slot:
    uint64_t word
    int32_t tag
    int32_t id  # -1 if the slot is free


cdef struct Table:
    Slot* slots  # open addressing, at most half full
    int shift  # 64 - log2(the number of slots)
    Key* keys  # by id
    int64_t* counts
    int64_t size
    int32_t* direct  # the id of each integer from `lowest` on, where they lie close together
    uint64_t lowest
    uint64_t n_direct


cdef class CategoryTable:
    cdef Table table


cdef int64_t add_key(Table* table, const Key* key) noexcept nogil


cdef inline uint64_t home_slot(const Table* table, const Key* key) noexcept nogil:
    cdef uint64_t spread = (key.word + <uint64_t>key.tag) * 0x9E3779B97F4A7C15ULL
    return ((spread ^ (spread >> 32)) * 0xBF58476D1CE4E5B9ULL) >> table.shift


cdef inline Slot* find_slot(const Table* table, const Key* key) noexcept nogil:
    """The key's slot, or the free one where it belongs. Long texts are compared in full."""
    cdef uint64_t at = home_slot(table, key)
    cdef Slot* slot = &table.slots[at]
    while slot.id >= 0:
        if slot.word == key.word and slot.tag == <int32_t>key.tag and (
            key.tag <= 8 or (
                table.keys[slot.id].tag == key.tag
                and memcmp(table.keys[slot.id].text, key.text, key.tag) == 0
            )
        ):
            break
        at = (at + 1) & (0xFFFFFFFFFFFFFFFFULL >> table.shift)
        slot = &table.slots[at]
    return slot
