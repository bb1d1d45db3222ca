# How one field turns a value into a position among its columns.
from libc.math cimport fabs, floor
from libc.stdint cimport int64_t, uint64_t

from skdisc._kernels.bin_search cimport BinTable, bin_of
from skdisc._kernels.categories cimport Table, find_slot
from skdisc._kernels.keys cimport Key, hash_key, number_of


cdef enum:
    NO_ENTRY = -1
    REFUSED = -2  # an unknown category that is an error


cdef enum Method:
    BINS
    CATEGORIES
    HASH
    MONTH
    WEEKDAY
    HOUR
    VALUE  # one column that holds the number itself
    READY  # the caller brings the field as CSR
    NOTHING


cdef struct Rule:
    Method method
    int64_t first_column
    int64_t width
    int64_t unknown  # the position of an unknown category, NO_ENTRY or REFUSED
    int kinds  # of value that it takes
    const Table* table
    BinTable bins


cdef inline int64_t calendar_position(Method method, double seconds) noexcept nogil:
    """From local seconds since 1970. January and Monday are 0."""
    if not fabs(seconds) < 9e18:
        return NO_ENTRY
    cdef int64_t whole = <int64_t>floor(seconds)
    cdef int64_t days = whole // 86400 - (whole % 86400 < 0)
    if method == HOUR:
        return (whole - days * 86400) // 3600
    if method == WEEKDAY:
        return (days % 7 + 10) % 7
    # Counted from 1 March in a cycle of 400 years, so that leap days end a year.
    cdef int64_t day = (days % 146097 + 719468) % 146097
    cdef int64_t year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    return ((5 * day + 2) // 153 + 2) % 12


cdef inline int64_t category_position(const Rule* rule, const Key* key) noexcept nogil:
    cdef int64_t id = find_slot(rule.table, key).id
    return id if id >= 0 else rule.unknown


cdef inline int64_t position_of(const Rule* rule, const Key* key) noexcept nogil:
    if rule.method == CATEGORIES:
        return category_position(rule, key)
    if rule.method == BINS:
        return bin_of(&rule.bins, number_of(key))
    if rule.method == HASH:
        return hash_key(key) & <uint64_t>(rule.width - 1)
    return calendar_position(rule.method, number_of(key))
