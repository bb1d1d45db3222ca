# A head start for lazy_sort.pxd where the ranks that it will be asked for can be foreseen: those
# of evenly spaced quantiles, in a long column without weights or heavy ties.
#
# One pass counts the values in fine buckets, which gives each bucket's place in sorted order. A
# second copies only the buckets near those ranks to their places. The rest are left as gaps, and
# the column itself is untouched, so a wrong guess costs time but never changes the result.
#
#     column       7 2 9 4 1 8 3 5 6
#     the median   | gap | 4 5 6 | gap |
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from skdisc._binning.bin_search cimport load_keys, strided
from skdisc._binning.far_codes cimport N_OUTER
from skdisc._binning.lazy_sort cimport Sample, bitmap_words, flip, mark, reset_marks
from skdisc._core.machine cimport prefetch


cdef extern from "skdisc/_binning/coarse_order.h" nogil:
    enum:
        HALF "SKDISC_HALF"
        NO_BUCKET "SKDISC_NO_BUCKET"
    void number_buckets "skdisc_number_buckets" (
        const float* values, int n, int32_t low, int32_t high, int shift, int32_t* out, int simd
    )


cdef enum:
    SHORTEST = 1 << 16  # below this, going through the buckets costs more than it saves
    MAX_BINS = 256  # above this, most buckets are wanted
    N_PROBES = 1024  # values that choose the buckets
    CROWDED = 10  # this many of them in one bucket suggest a tie that will move the cuts
    PIECE_SHARE = 16  # a wanted bucket may hold one in this many values
    BLOCK = 1024


cdef struct Buckets:
    int32_t low
    int32_t high
    int shift
    int simd


cdef inline int64_t preselect_words(int64_t n, int item_size) noexcept nogil:
    """The int64 items of room that `preselect` needs."""
    if n < SHORTEST:
        return 0
    return (5 * NO_BUCKET + 16) // 8 + bitmap_words(n) + n // PIECE_SHARE * item_size // 8 + 1


cdef inline void find_buckets(
    const Sample* s, const Buckets* buckets, int64_t first, int64_t step, int n, int32_t* out
) noexcept nogil:
    """Of n values, `step` apart. Rounding to float32 keeps their order."""
    cdef float[BLOCK] rounded
    cdef int64_t j, size = 8 if s.is_float64 else 4
    cdef const char* values = <char*>s.column.int32 + first * size
    cdef const float* keys = <const float*>values
    cdef double left_out
    cdef int i
    if s.is_float64 or step > 1:
        load_keys(values, step * size, s.is_float64, n, rounded)
        keys = rounded
    number_buckets(keys, n, buckets.low, buckets.high, buckets.shift, out, buckets.simd)
    for j in range(s.n_left_out):
        left_out = s.left_out[j]
        if s.is_float64:
            for i in range(n):
                out[i] = NO_BUCKET if (<const double*>values)[i * step] == left_out else out[i]
        elif <float>left_out == left_out:
            for i in range(n):
                out[i] = NO_BUCKET if keys[i] == <float>left_out else out[i]


cdef inline bint choose_buckets(const Sample* s, Buckets* buckets, int32_t* counts) noexcept nogil:
    """Span the magnitudes of some values. Returns whether the buckets then tell those apart."""
    cdef int32_t[N_PROBES] found
    cdef int64_t i, step = (s.n // N_PROBES - 1) | 1, size = 8 if s.is_float64 else 4
    cdef int32_t magnitude
    cdef float value
    buckets.low, buckets.high, buckets.shift = 0, 0, 0
    find_buckets(s, buckets, 0, step, N_PROBES, found)
    buckets.low = INT32_MAX
    for i in range(N_PROBES):
        value = <float>strided(<char*>s.column.int32, step * size, s.is_float64, i)
        memcpy(&magnitude, &value, 4)
        magnitude &= INT32_MAX
        if found[i] != NO_BUCKET and 0 < magnitude < 0x7F800000:
            buckets.low, buckets.high = min(buckets.low, magnitude), max(buckets.high, magnitude)
    if buckets.low >= buckets.high:
        return False
    while (buckets.high - buckets.low) >> buckets.shift >= HALF:
        buckets.shift += 1
    find_buckets(s, buckets, 0, step, N_PROBES, found)
    memset(counts, 0, 4 * (NO_BUCKET + 1))
    for i in range(N_PROBES):
        counts[found[i]] += 1
        if counts[found[i]] == CROWDED and found[i] != NO_BUCKET:
            return False
    memset(counts, 0, 4 * (NO_BUCKET + 1))
    return True


cdef inline void want_buckets(
    const int32_t* counts, int64_t n, int64_t n_bins, char* wanted
) noexcept nogil:
    """Those of the bins' edges and medians with their neighbours, and those at both ends."""
    cdef int64_t bucket, previous = 0, end = 0, q = 1, rank = n // (2 * n_bins)
    cdef int64_t n_following = max(n_bins + 1, <int64_t>N_OUTER)
    memset(wanted, 0, NO_BUCKET + 1)
    for bucket in range(NO_BUCKET):
        if counts[bucket]:
            end += counts[bucket]
            while rank < end or rank == end == n:
                wanted[previous], n_following = True, max(n_following, 2)
                q += 1
                rank = n * q // (2 * n_bins) + (q > 2 * n_bins)
            wanted[bucket], previous = n_following > 0, bucket
            n_following -= 1
    bucket, n_following = NO_BUCKET, N_OUTER
    while bucket and n_following:
        bucket -= 1
        if counts[bucket]:
            wanted[bucket] = True
            n_following -= 1


cdef inline void copy_wanted(
    const Sample* s, const Buckets* buckets, const char* wanted, int32_t* cursor
) noexcept nogil:
    cdef int32_t[BLOCK] found
    cdef int32_t[BLOCK] chosen
    cdef int64_t first = 0, to, key
    cdef int i, j, n, n_chosen
    while first < s.column_length:
        n, n_chosen = <int>min(<int64_t>BLOCK, s.column_length - first), 0
        find_buckets(s, buckets, first, 1, n, found)
        for i in range(n):  # without a branch, which could not be predicted
            chosen[n_chosen] = i
            n_chosen += wanted[found[i]]
        for j in range(n_chosen):
            i = chosen[j]
            to = cursor[found[i]]
            cursor[found[i]] += 1
            if s.is_float64:
                key = flip(s.column.int64[first + i])
                s.keys.int64[to] = key + (key == -1)  # -0.0 is 0.0
            else:
                key = flip(s.column.int32[first + i])
                s.keys.int32[to] = <int32_t>(key + (key == -1))
        first += n


cdef inline bint preselect(Sample* s, int64_t n_bins, int64_t* room, int simd) noexcept nogil:
    """Start a sample that still holds floats, or return False and leave it as it is."""
    if s.weights or not SHORTEST <= s.n <= INT32_MAX or n_bins > MAX_BINS:
        return False
    cdef int32_t* counts = <int32_t*>room
    cdef char* wanted = <char*>(counts + NO_BUCKET + 1)
    cdef int32_t[BLOCK] found
    cdef int64_t bucket, first = 0, end = 0, size = 8 if s.is_float64 else 4
    cdef int i, n
    cdef bint in_gap = False
    cdef Buckets buckets
    buckets.simd = simd
    if not choose_buckets(s, &buckets, counts):
        return False
    while first < s.n:
        n = <int>min(<int64_t>BLOCK, s.n - first)
        find_buckets(s, &buckets, first, 1, n, found)
        for i in range(n * size // 64):
            prefetch(<char*>s.column.int32 + (first + n) * size + 64 * i)
        for i in range(n):
            counts[found[i]] += 1
        first += n
    want_buckets(counts, s.n - counts[NO_BUCKET], n_bins, wanted)
    for bucket in range(NO_BUCKET):
        if wanted[bucket] and counts[bucket] > s.n // PIECE_SHARE:
            return False
    s.gaps = <uint64_t*>(room + (5 * NO_BUCKET + 16) // 8)
    s.keys.int32, s.scratch = <int32_t*>s.scratch, <char*>(s.gaps + bitmap_words(s.n))
    s.n -= counts[NO_BUCKET]
    reset_marks(s)
    memset(s.gaps, 0, 8 * bitmap_words(s.n))
    for bucket in range(NO_BUCKET):
        if counts[bucket]:
            if wanted[bucket] or not in_gap:
                mark(s.splits, end)
                in_gap = not wanted[bucket]
                if in_gap:
                    mark(s.gaps, end)
            counts[bucket], end = <int32_t>end, end + counts[bucket]
    copy_wanted(s, &buckets, wanted, counts)
    return True
