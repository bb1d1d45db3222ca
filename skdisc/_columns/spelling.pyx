"""The tidy form of a text, which has no outer spaces and is in Unicode's composed form (NFC).

Bytes that are no text, such as those of a UUID, are tidy as they are and have no case.
"""

import unicodedata

import numpy as np

cimport numpy as cnp
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from skdisc._columns.cells cimport Cells, read_keys
from skdisc._columns.keys cimport Key, hash_key, little_endian, set_text
from skdisc._core.hashing cimport mix64


cdef extern from "Python.h" nogil:  # look-ups in constant tables
    bint Py_UNICODE_ISSPACE(Py_UCS4 character)
    int32_t Py_UNICODE_TOLOWER(Py_UCS4 character)


cnp.import_array()


cdef enum:
    FIRST_COMBINING = 0x300
    TABULATED = 0x20000  # the first two planes; a character beyond them is left to unicodedata
    MAY_COMPOSE = 255  # in place of a combining class


cdef uint8_t[TABULATED] combining_classes
cdef bint is_tabulated = False


cdef struct Scan:
    int64_t start  # of the bytes between the outer spaces
    int64_t stop
    bint is_binary
    bint is_composed  # for sure


cdef void tabulate() noexcept with gil:
    """The table of the quick check in Unicode Standard Annex 15, section 9."""
    global is_tabulated
    cdef int32_t code
    seconds = [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]  # of Hangul's syllables
    classes = bytearray(TABULATED)
    for code in range(TABULATED):
        character = chr(code)
        classes[code] = unicodedata.combining(character)
        parts = unicodedata.decomposition(character)
        if parts and not parts.startswith("<"):
            if unicodedata.is_normalized("NFC", character):
                second = chr(int(parts.split()[1], 16))
                seconds += [ord(second), ord(unicodedata.normalize("NFD", second)[0])]
            else:
                classes[code] = MAY_COMPOSE
    for code in seconds:
        classes[code] = MAY_COMPOSE
    for code in range(TABULATED):
        combining_classes[code] = classes[code]
    is_tabulated = True


cdef inline int combining_class(int32_t code) noexcept nogil:
    if code < FIRST_COMBINING:
        return 0
    if not is_tabulated:
        tabulate()
    return combining_classes[code] if code < TABULATED else MAY_COMPOSE


cdef inline int32_t next_character(const uint8_t* text, int64_t n, int64_t* at) noexcept nogil:
    """-1 where the bytes are not UTF-8."""
    cdef int32_t code = text[at[0]]
    cdef int i, extra = (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0)
    at[0] += 1
    if code < 0x80:
        return code
    if not 0xC2 <= code <= 0xF4 or at[0] + extra > n:
        return -1
    code &= 0x3F >> extra
    for i in range(extra):
        if text[at[0] + i] >> 6 != 2:
            return -1
        code = code << 6 | text[at[0] + i] & 0x3F
    at[0] += extra
    if (extra > 1 and code >> (5 * extra + 1) == 0) or 0xD800 <= code < 0xE000 or code > 0x10FFFF:
        return -1
    return code


cdef inline bint is_space(int32_t code) noexcept nogil:
    """Also the zero-width space and the byte-order mark, which come along with pasted text."""
    if 0x80 <= code < 0x1680:
        return code == 0x85 or code == 0xA0
    return Py_UNICODE_ISSPACE(code) or code == 0x200B or code == 0xFEFF


cdef Scan scan(const uint8_t* text, int64_t n) noexcept nogil:
    cdef Scan found = Scan(0, 0, False, True)
    cdef int64_t at = 0
    cdef int32_t code
    cdef int own_class, last_class = 0
    while at < n:
        code = next_character(text, n, &at)
        if code >= 0 and is_space(code):
            if found.stop == found.start:
                found.start = found.stop = at
        elif code < 32:
            found.is_binary = True
            return found
        else:
            found.stop = at
        own_class = combining_class(code)
        if own_class == MAY_COMPOSE or 0 < own_class < last_class:
            found.is_composed = False
        last_class = own_class
    return found


cdef uint64_t ascii_digest(const uint8_t* text, int64_t n) noexcept nogil:
    """`caseless_digest`, eight characters at a time."""
    cdef uint64_t word, digest = 0
    cdef int64_t at = 0
    while at < n:
        word = little_endian(text + at, min(n - at, 8))
        digest = mix64(digest ^ (word | capitals_of(word) >> 2))
        at += 8
    return digest


cdef uint64_t caseless_digest(const uint8_t* text, int64_t n) noexcept nogil:
    """Mixes words of eight ASCII characters, and each other character by itself."""
    cdef uint64_t word = 0, digest = 0
    cdef int64_t at = 0
    cdef int32_t code
    cdef int filled = 0
    while at < n:
        code = next_character(text, n, &at)
        code = ord(" ") if code > 127 and is_space(code) else Py_UNICODE_TOLOWER(code)
        if code < 128:
            word |= <uint64_t>code << (8 * filled)
            filled += 1
        if filled and (filled == 8 or code >= 128 or at == n):
            digest, word, filled = mix64(digest ^ word), 0, 0
        if code >= 128:
            digest = mix64(digest ^ ~<uint64_t>code)
    return digest


cdef inline uint64_t digest_between(const uint8_t* text, Scan found, bint caseless) noexcept nogil:
    cdef Key key
    if caseless:
        return caseless_digest(text + found.start, found.stop - found.start)
    set_text(&key, text + found.start, found.stop - found.start)
    return hash_key(&key)


cdef uint64_t digest_composed(const uint8_t* text, int64_t n, bint caseless) noexcept with gil:
    cdef Py_ssize_t length
    composed = unicodedata.normalize("NFC", (<const char*>text)[:n].decode())
    text = <const uint8_t*>PyUnicode_AsUTF8AndSize(composed, &length)
    return digest_between(text, scan(text, length), caseless)


cdef uint64_t digest_of(const Key* key, bint caseless) noexcept nogil:
    cdef uint8_t[8] short_text
    cdef const uint8_t* text = key.text
    cdef bint is_unusual = traits_of(key) & UNUSUAL
    cdef int i
    if key.tag < 0 or not (caseless or is_unusual):
        return hash_key(key)
    if key.tag <= 8:
        for i in range(8):
            short_text[i] = <uint8_t>(key.word >> (8 * i))
        text = short_text
    if not is_unusual:
        return ascii_digest(text, key.tag)
    if not caseless and is_surely_tidy(text, key.tag):
        return hash_key(key)
    cdef Scan found = scan(text, key.tag)
    if found.is_binary:
        return hash_key(key)
    if not found.is_composed:
        return digest_composed(text, key.tag, caseless)
    return digest_between(text, found, caseless)


cdef inline bint is_surely_tidy(const uint8_t* text, int64_t n) noexcept nogil:
    """Most Latin, Cyrillic and Chinese text is, which its bytes show without being decoded."""
    cdef int64_t i
    cdef uint8_t byte, is_plain = n > 0 and text[0] > 32 and text[n - 1] > 32
    for i in range(n):
        byte = text[i]
        is_plain &= (byte != 0xC2) & (
            (byte < 0xCC) | (byte >> 1 == 0xD0 >> 1) | (<uint8_t>(byte - 0xE4) <= 0xE9 - 0xE4)
        )
    return is_plain


def tidy(str text not None):
    cdef bytes encoded = text.encode("utf-8", "surrogateescape")
    cdef Scan found = scan(encoded, len(encoded))
    if found.is_binary:
        return text
    return unicodedata.normalize("NFC", encoded[found.start:found.stop].decode())


def survey(Cells cells not None):
    """Each cell's tidy digest and caseless one, whether it is tidy, and the OR of the traits."""
    cdef int64_t row, n = cells.source.length
    cdef int traits = 0
    cdef Key key
    digests, is_tidy = np.empty((n, 2), np.int64), np.empty(n, bool)
    cdef uint64_t* found = <uint64_t*>cnp.PyArray_DATA(digests)
    cdef uint8_t* flags = <uint8_t*>cnp.PyArray_DATA(is_tidy)
    with nogil:
        for row in range(n):
            read_keys(&cells.source, row, 1, &key)
            found[2 * row], found[2 * row + 1] = digest_of(&key, False), digest_of(&key, True)
            flags[row] = found[2 * row] == hash_key(&key)
            traits |= traits_of(&key)
    return digests[:, 0], digests[:, 1], is_tidy, traits
