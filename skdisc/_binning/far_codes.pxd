# Finds codes, such as -99999 or 999, at the ends of a sample.
#
# A code is a value that enough rows share, and that lies beyond a gap that is wide for its place.
# A long tail has wide gaps too, but its values are not shared. A narrower gap will do for a value
# that is far commoner than its neighbours. Only the outermost values are read, so the cost does not
# grow with the sample.
from libc.math cimport fabs
from libc.stdint cimport int64_t

from skdisc._binning.lazy_sort cimport Sample, Span, settle, value_of, weight_before
from skdisc._binning.samples cimport Segments


cdef enum:
    MIN_CODE_ROWS = 10  # fewer would isolate rarer codes, whose effects are mostly noise
    MAX_CODES = 8  # values at each end that may be codes; each costs every column a search
    N_NEIGHBOURS = 4  # further in, which show what gaps and weights are usual
    BREAK_RATIO = 6  # to the usual. Lower takes the steps of 1, 2, 4, 8; higher misses -7 beside 0.
    SPIKE_GAP_RATIO = 2  # for a far commoner value. Lower takes caps; higher misses -1 in incomes.
    N_OUTER = 13  # the distinct values that are read at each end: those above, and one more


cdef inline bint is_median(const Segments* given, double value) noexcept nogil:
    cdef int64_t low = 0, high = given.n_medians, middle
    while low < high:
        middle = (low + high) >> 1
        if given.medians[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low < given.n_medians and given.medians[low] == value


cdef inline int find_codes(Sample* s, const Segments* given, bint high, Span* codes) noexcept nogil:
    """Those at one end, the outermost first."""
    cdef Span[N_OUTER] ties
    cdef double[N_OUTER] values
    cdef double[N_OUTER] rows
    cdef int64_t at = s.n - 1 if high else 0
    cdef int i, j, n = 0, n_shared = 0, n_codes = 0, n_next
    cdef bint is_spike
    cdef double usual_gap, usual_rows
    while n < N_OUTER and 0 <= at < s.n and (n_shared or n < MAX_CODES):
        ties[n] = settle(s, at)
        values[n] = value_of(s, ties[n].start)
        rows[n] = weight_before(s, ties[n].stop) - weight_before(s, ties[n].start)
        rows[n] *= (1 + 1e-6) / given.row_weight  # the margin keeps rounding from deciding
        if is_median(given, values[n]):
            rows[n] = 1
        at = ties[n].start - 1 if high else ties[n].stop
        n_shared += rows[n] >= MIN_CODE_ROWS
        n += 1
    n_shared = 0
    for i in range(min(MAX_CODES, n - 2)):
        if rows[i] >= MIN_CODE_ROWS:
            codes[n_shared] = ties[i]
            n_shared += 1
        n_next = min(N_NEIGHBOURS, n - 2 - i)
        usual_gap, usual_rows = fabs(values[i + 1 + n_next] - values[i + 1]) / n_next, 0
        for j in range(n_next):
            usual_rows += rows[i + 1 + j] / n_next
        is_spike = n_shared == i + 1 and rows[i] > BREAK_RATIO * usual_rows
        usual_gap *= <int>SPIKE_GAP_RATIO if is_spike else <int>BREAK_RATIO
        if fabs(values[i + 1] - values[i]) > usual_gap:
            n_codes = n_shared
    return n_codes
