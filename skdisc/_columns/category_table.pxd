# A hash table from keys to ids, with linear probing (Knuth, The Art of Computer Programming,
# vol. 3, section 6.4): a key takes the first free place from the one that its hash names.
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp

from skdisc._columns.keys cimport Key


cdef struct Place:
    uint64_t word
    int32_t tag
    int32_t id  # -1 if the place is free


cdef struct HashTable:
    Place* places  # at most half full
    int shift  # 64 - log2(the number of places)
    Key* keys  # by id
    int64_t* counts
    int64_t size
    int32_t* direct  # the id of each integer from `lowest` on, where they lie close together
    uint64_t lowest
    uint64_t n_direct


cdef class CategoryTable:
    cdef HashTable table


cdef int64_t add_key(HashTable* table, const Key* key) noexcept nogil


cdef inline uint64_t first_place(const HashTable* table, const Key* key) noexcept nogil:
    cdef uint64_t spread = (key.word + <uint64_t>key.tag) * 0x9E3779B97F4A7C15ULL
    return ((spread ^ (spread >> 32)) * 0xBF58476D1CE4E5B9ULL) >> table.shift


cdef inline Place* find_place(const HashTable* table, const Key* key) noexcept nogil:
    """The key's place, or the free one where it belongs. Long texts are compared in full."""
    cdef uint64_t at = first_place(table, key)
    cdef Place* place = &table.places[at]
    while place.id >= 0:
        if place.word == key.word and place.tag == <int32_t>key.tag and (
            key.tag <= 8 or (
                table.keys[place.id].tag == key.tag
                and memcmp(table.keys[place.id].text, key.text, key.tag) == 0
            )
        ):
            break
        at = (at + 1) & (0xFFFFFFFFFFFFFFFFULL >> table.shift)
        place = &table.places[at]
    return place
