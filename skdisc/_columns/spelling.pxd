# Tells in the kernels' loops which texts are one category, however they were typed.
from libc.stdint cimport int64_t, uint8_t, uint64_t

from skdisc._columns.keys cimport Key, little_endian


# What a text has that another spelling of it might lack, a bit each.
cpdef enum:
    UPPER = 1  # an ASCII capital
    LOWER = 2
    UNUSUAL = 4  # it is empty, has a space at either end, or is not ASCII


cdef struct Digests:
    uint64_t tidy  # the `hash_key` of the tidy text
    uint64_t caseless  # equal for tidy texts that differ only in case, or in the kind of a space


cdef Digests digests_of(const Key* key) noexcept nogil


cdef inline int traits_of_word(uint64_t word) noexcept nogil:
    """Eight bytes at once: adding 0x80 - c to a byte sets its top bit if it is at least c."""
    cdef uint64_t ones = 0x0101010101010101ULL, tops = 0x8080808080808080ULL
    cdef uint64_t upper = (word + 0x3F * ones) & ~(word + 0x25 * ones) & tops
    cdef uint64_t lower = (word + 0x1F * ones) & ~(word + 0x05 * ones) & tops
    return UPPER * (upper != 0) | LOWER * (lower != 0) | UNUSUAL * (word & tops != 0)


cdef inline int traits_of(const Key* key) noexcept nogil:
    """Zero for a number or a missing value."""
    cdef int64_t at = 0, n = key.tag
    cdef uint8_t first, last
    cdef int traits
    if n <= 0:
        return UNUSUAL * (n == 0)
    if n <= 8:
        first, last = <uint8_t>key.word, <uint8_t>(key.word >> (8 * (n - 1)))
        traits = traits_of_word(key.word)
    else:
        first, last = key.text[0], key.text[n - 1]
        traits = traits_of_word(little_endian(key.text + n - 8, 8))
        while at < n - 8:
            traits |= traits_of_word(little_endian(key.text + at, 8))
            at += 8
    return traits | UNUSUAL * ((first <= 32) | (last <= 32))
