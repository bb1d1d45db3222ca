# Tells in the kernels' loops which texts are one category, however they were typed.
from libc.stdint cimport int64_t, uint8_t, uint64_t

from skdisc._columns.keys cimport Key, little_endian


# What a text has that another spelling of it might lack, a bit each.
cpdef enum:
    UPPER = 1  # an ASCII capital
    LOWER = 2
    UNUSUAL = 4  # it is empty, has a space at either end, or is not ASCII


# The `hash_key` of the tidy text or, if `caseless`, a digest that it shares with those that differ
# from it only in case or in the kind of a space.
cdef uint64_t digest_of(const Key* key, bint caseless) noexcept nogil


cdef inline uint64_t capitals_of(uint64_t word) noexcept nogil:
    """The top bit of each byte from A to Z. Adding 0x80 - c sets that of a byte from c up."""
    return (word + 0x3F3F3F3F3F3F3F3FULL) & ~(word + 0x2525252525252525ULL) & 0x8080808080808080ULL


cdef inline int traits_of_word(uint64_t word) noexcept nogil:
    cdef bint has_upper = capitals_of(word) != 0
    cdef bint has_lower = capitals_of(word ^ 0x2020202020202020ULL) != 0
    return UPPER * has_upper | LOWER * has_lower | UNUSUAL * (word & 0x8080808080808080ULL != 0)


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


cdef inline bint any_unusual(const Key* keys, int64_t n) noexcept nogil:
    """Like `traits_of`, for a run of keys and with few branches."""
    cdef uint64_t word, first, last, seen = 0
    cdef int64_t i, at, length
    for i in range(n):
        length, word = keys[i].tag, keys[i].word
        if length > 8:
            word = little_endian(keys[i].text + length - 8, 8)
            first, last = keys[i].text[0], word >> 56
            seen |= word | ((first - 33) | (last - 33)) & 0x80
            for at in range((length - 1) // 8):
                seen |= little_endian(keys[i].text + 8 * at, 8)
        elif length >= 0:
            first, last = <uint8_t>word, <uint8_t>(word >> (8 * length - 8 & 63))
            seen |= word | ((first - 33) | (last - 33)) & 0x80
    return seen & 0x8080808080808080ULL != 0
