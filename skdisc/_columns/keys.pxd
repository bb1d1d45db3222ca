# One canonical form for a cell's value, so that 3, 3.0 and a uint8 3 compare and hash alike.
# Hashed columns of saved models depend on `word`, `tag` and `hash_key`, so they never change.
from libc.math cimport NAN
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from skdisc._core.hashing cimport mix64


cdef enum:
    MISSING = -1
    INTEGER = -2  # within int64
    LARGE_INTEGER = -3  # 2**63 up to 2**64
    REAL = -4  # any other float64


cdef struct Key:
    uint64_t word  # a number's bits, a text of up to 8 bytes itself, or a digest of a longer one
    int64_t tag  # one of the above, or the length of a text in UTF-8 bytes
    const uint8_t* text


cdef inline void set_number(Key* key, int64_t tag, uint64_t word) noexcept nogil:
    key.word = word
    key.tag = tag


cdef inline void set_unsigned(Key* key, uint64_t value) noexcept nogil:
    set_number(key, LARGE_INTEGER if value > <uint64_t>INT64_MAX else INTEGER, value)


cdef inline void set_real(Key* key, double value) noexcept nogil:
    if value != value:
        set_number(key, MISSING, 0)
    elif -9223372036854775808.0 <= value < 9223372036854775808.0 and <int64_t>value == value:
        set_number(key, INTEGER, <uint64_t><int64_t>value)
    elif 9223372036854775808.0 <= value < 18446744073709551616.0:
        set_number(key, LARGE_INTEGER, <uint64_t>value)
    else:
        key.tag = REAL
        memcpy(&key.word, &value, 8)


cdef inline void set_seconds(Key* key, int64_t value, int64_t ticks) noexcept nogil:
    """`value / ticks` seconds, rounded alike whatever the unit."""
    cdef int64_t whole = value // ticks, rest = value % ticks
    if rest < 0:
        whole -= 1
        rest += ticks
    set_real(key, <double>whole + <double>rest / <double>ticks)


cdef inline uint64_t four_bytes(const uint8_t* at) noexcept nogil:
    return at[0] | <uint64_t>at[1] << 8 | <uint64_t>at[2] << 16 | <uint64_t>at[3] << 24


cdef inline uint64_t little_endian(const uint8_t* at, int64_t n) noexcept nogil:
    """Up to eight bytes as an integer, from overlapping reads that stay within them."""
    if n >= 4:
        return four_bytes(at) | four_bytes(at + n - 4) << (8 * (n - 4))
    if n <= 0:
        return 0
    return at[0] | <uint64_t>at[n >> 1] << (8 * (n >> 1)) | <uint64_t>at[n - 1] << (8 * (n - 1))


cdef inline void set_text(Key* key, const uint8_t* text, int64_t length) noexcept nogil:
    cdef uint64_t word = little_endian(text, min(length, 8))
    cdef int64_t done = 8
    while done < length:
        word = mix64(word) ^ little_endian(text + done, min(length - done, 8))
        done += 8
    key.word = word
    key.tag = max(length, 0)
    key.text = text


cdef inline void set_short_text(Key* key, const uint8_t* text, int64_t length) noexcept nogil:
    """`set_text` without a branch, for 1 to 8 bytes where 8 can be read."""
    cdef uint64_t word = four_bytes(text) | four_bytes(text + 4) << 32
    key.word = word & (0xFFFFFFFFFFFFFFFFULL >> (64 - 8 * length))
    key.tag = length
    key.text = text


cdef inline uint64_t hash_key(const Key* key) noexcept nogil:
    return mix64(key.word ^ mix64(<uint64_t>key.tag))


cdef inline double number_of(const Key* key) noexcept nogil:
    """NaN for a missing value or a text."""
    cdef double value = NAN
    if key.tag == INTEGER:
        return <double><int64_t>key.word
    if key.tag == LARGE_INTEGER:
        return <double>key.word
    if key.tag == REAL:
        memcpy(&value, &key.word, 8)
    return value


cdef inline object object_of(const Key* key):
    cdef char[8] short_text
    cdef const char* text = <const char*>key.text
    cdef int i
    if key.tag == MISSING:
        return None
    if key.tag == INTEGER:
        return <int64_t>key.word
    if key.tag == LARGE_INTEGER:
        return key.word
    if key.tag == REAL:
        return number_of(key)
    if key.tag <= 8:
        for i in range(8):
            short_text[i] = <char>(key.word >> (8 * i))
        text = short_text
    return text[:key.tag].decode("utf-8", "surrogateescape")
