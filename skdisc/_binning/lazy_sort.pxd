# A radix sort, most significant digit first (Knuth, The Art of Computer Programming, vol. 3,
# section 5.2), that goes only as far as it is asked to, as quickselect does.
#
# Values are held as integers of the same order. One bitmap marks where the sample is already
# split, with everything before smaller than everything after; another marks the pieces that hold
# one value. `settle(i)` splits the piece around position i until it is such a tie. Quantiles touch
# few positions, so most values are moved once or twice and never sorted.
#
#     at first        | 7 2 9 4 2 8 3 2 |
#     one split       | 2 2 3 2 | 7 4 | 9 8 |
#     settle(1)       | 2 2 2 | 3 | 7 4 | 9 8 |      gives the positions 0 to 2
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

ctypedef fused key_t:
    int32_t
    int64_t


cdef struct Span:
    int64_t start
    int64_t stop


cdef union Keys:
    int32_t* int32
    int64_t* int64


cdef struct Sample:
    Keys keys
    bint is_float64  # float64 values, int64 keys
    int64_t n
    double* weights  # NULL if all are 1
    double* cumulative  # cumulative[i] is the sum of weights[:i + 1]
    char* scratch  # for n keys
    uint64_t* splits
    uint64_t* ties
    Span last  # the tie found last, as a long one is slow to find in the bitmap
    Keys column  # the floats as they came, which become the keys
    int64_t column_length
    const double* left_out  # values that are skipped, as NaN is
    int64_t n_left_out
    uint64_t* gaps  # NULL, or marks the pieces that preselect.pxd has left out of `keys`


cdef enum:
    MAX_BITS = 11  # more buckets than this overflow the caches while scattering
    FEW = 24  # up to here insertion beats another split


cdef inline int64_t bitmap_words(int64_t n) noexcept nogil:
    return n // 64 + 1


cdef inline void mark(uint64_t* bitmap, int64_t i) noexcept nogil:
    bitmap[i >> 6] |= <uint64_t>1 << (i & 63)


cdef inline bint is_marked(const uint64_t* bitmap, int64_t i) noexcept nogil:
    return (bitmap[i >> 6] >> (i & 63)) & 1


cdef inline key_t flip(key_t bits) noexcept nogil:
    """Between a float's bits and an integer of the same order; it is its own inverse."""
    if key_t is int32_t:
        return bits ^ ((bits >> 31) & 0x7FFFFFFF)
    else:
        return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFFLL)


cdef inline double value_of(const Sample* s, int64_t i) noexcept nogil:
    cdef int64_t bits64
    cdef int32_t bits32
    cdef double value64
    cdef float value32
    if s.is_float64:
        bits64 = flip(s.keys.int64[i])
        memcpy(&value64, &bits64, 8)
        return value64
    bits32 = flip(s.keys.int32[i])
    memcpy(&value32, &bits32, 4)
    return value32


cdef inline double weight_before(const Sample* s, int64_t i) noexcept nogil:
    """The weight of the first i values; final where the sample is split."""
    return s.cumulative[i - 1] if s.weights and i else <double>i


cdef inline void accumulate_weights(const Sample* s, Span span, double most) noexcept nogil:
    """Set the cumulative weights of a span, none above `most`."""
    cdef double total = weight_before(s, span.start)
    cdef int64_t i
    for i in range(span.start, span.stop):
        total = min(total + s.weights[i], most)
        s.cumulative[i] = total


cdef inline void reset_marks(Sample* s) noexcept nogil:
    memset(s.splits, 0, 8 * bitmap_words(s.n))
    memset(s.ties, 0, 8 * bitmap_words(s.n))
    mark(s.splits, 0)
    mark(s.splits, s.n)
    s.last = Span(0, 0)


cdef inline void make_keys(Sample* s, key_t* keys) noexcept nogil:
    """Turn the floats into keys in place, dropping NaN and the `left_out` values."""
    cdef int64_t i, j, n = s.n, kept = 0, n_left_out = s.n_left_out
    cdef const double* left_out = s.left_out
    cdef key_t key, infinity, any_nan = 0
    cdef double value
    cdef bint wanted
    if key_t is int32_t:
        infinity = 0x7F800000
    else:
        infinity = 0x7FF0000000000000LL
    for i in range(n):
        key = flip(keys[i])
        keys[i] = key + (key == -1)  # -0.0 is 0.0
        any_nan |= (key > infinity) | (key < ~infinity)
    if any_nan or n_left_out:
        for i in range(n):
            value = value_of(s, i)
            wanted = value == value
            for j in range(n_left_out):
                wanted &= value != left_out[j]
            keys[kept] = keys[i]
            if s.weights:
                s.weights[kept] = s.weights[i]
            kept += wanted
        s.n = kept


cdef inline void take_column(Sample* s) noexcept nogil:
    """Start, or start again, with the whole column as one piece."""
    if s.gaps:  # the keys lay in the scratch
        s.scratch, s.gaps = <char*>s.keys.int32, NULL
    s.keys, s.n = s.column, s.column_length
    if s.is_float64:
        make_keys(s, s.keys.int64)
    else:
        make_keys(s, s.keys.int32)
    reset_marks(s)
    if s.weights:
        accumulate_weights(s, Span(0, s.n), INFINITY)


cdef inline void sort_few(const Sample* s, key_t* keys, Span span) noexcept nogil:
    cdef int64_t i, j
    cdef key_t key
    cdef double weight = 0
    for i in range(span.start + 1, span.stop):
        key, j = keys[i], i
        if s.weights:
            weight = s.weights[i]
        while j > span.start and keys[j - 1] > key:
            keys[j] = keys[j - 1]
            if s.weights:
                s.weights[j] = s.weights[j - 1]
            j -= 1
        keys[j] = key
        if s.weights:
            s.weights[j] = weight
    for i in range(span.start, span.stop):
        if i == span.start or keys[i] != keys[i - 1]:
            mark(s.splits, i)
            mark(s.ties, i)


cdef inline void split(const Sample* s, key_t* all_keys, Span span) noexcept nogil:
    """Split a piece by the leading bits of its keys' range, or find that it is a tie."""
    cdef int64_t[(1 << 11) + 1] cursor
    cdef key_t* keys = all_keys + span.start
    cdef key_t* scattered = <key_t*>s.scratch
    cdef key_t low = keys[0], high = keys[0]
    cdef int64_t i, to, n_buckets, n = span.stop - span.start
    cdef int shift = 0
    for i in range(n):
        low, high = min(low, keys[i]), max(high, keys[i])
    if low == high:
        mark(s.ties, span.start)
        return
    cdef uint64_t origin = <uint64_t>low, extent = <uint64_t>high - origin
    while extent >> shift >= <uint64_t>min(n // 4, 1 << MAX_BITS):
        shift += 1
    n_buckets = (extent >> shift) + 1
    memset(cursor, 0, 8 * (n_buckets + 1))
    for i in range(n):
        cursor[((<uint64_t>keys[i] - origin) >> shift) + 1] += 1
    for i in range(n_buckets):
        cursor[i + 1] += cursor[i]
        mark(s.splits, span.start + cursor[i])
    cdef double* weights = s.weights + span.start if s.weights else NULL
    for i in range(n):
        to = cursor[(<uint64_t>keys[i] - origin) >> shift]
        cursor[(<uint64_t>keys[i] - origin) >> shift] = to + 1
        scattered[to] = keys[i]
        if weights:
            s.cumulative[span.start + to] = weights[i]  # borrowed; the caller adds up again
    memcpy(keys, scattered, n * sizeof(key_t))
    if weights:
        memcpy(weights, s.cumulative + span.start, 8 * n)


cdef inline Span piece_around(const Sample* s, int64_t i) noexcept nogil:
    cdef Span span = Span(i, i + 1)
    while not is_marked(s.splits, span.start):
        span.start = span.start - 1 if s.splits[span.start >> 6] else (span.start & ~63) - 1
    while not is_marked(s.splits, span.stop):
        span.stop = span.stop + 1 if s.splits[span.stop >> 6] else (span.stop | 63) + 1
    return span


cdef inline Span settle(Sample* s, int64_t i) noexcept nogil:
    """The positions that the i-th smallest value has in sorted order, and now has in the sample."""
    cdef Span span
    cdef double total
    while not s.last.start <= i < s.last.stop:
        span = piece_around(s, i)
        if is_marked(s.ties, span.start):
            s.last = span
            break
        if s.gaps and is_marked(s.gaps, span.start):
            take_column(s)
            continue
        total = weight_before(s, span.stop)
        if span.stop - span.start > FEW and s.is_float64:
            split(s, s.keys.int64, span)
        elif span.stop - span.start > FEW:
            split(s, s.keys.int32, span)
        elif s.is_float64:
            sort_few(s, s.keys.int64, span)
        else:
            sort_few(s, s.keys.int32, span)
        if s.weights:
            accumulate_weights(s, span, total)
            s.cumulative[span.stop - 1] = total  # whatever the rounding of the new order
    return s.last


cdef inline int64_t first_past(const Sample* s, double weight, Span within) noexcept nogil:
    cdef int64_t low = within.start, high = within.stop - 1, middle
    while low < high:
        middle = (low + high) >> 1
        if weight_before(s, middle + 1) > weight:
            high = middle
        else:
            low = middle + 1
    return low


cdef inline Span tie_at_weight(Sample* s, double weight, Span within) noexcept nogil:
    """The tie that takes the running weight past `weight`, or the last one of `within`."""
    cdef int64_t i = first_past(s, weight, within)
    cdef Span tie = settle(s, i)
    while s.weights:  # settling moves weights, so look again
        i = first_past(s, weight, within)
        if tie.start <= i < tie.stop:
            break
        tie = settle(s, i)
    return tie
