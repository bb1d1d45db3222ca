"""Thins columns of weighted values to a bounded number of points that keep their quantiles.

Neighbouring values form groups of weight at most about 2 W / capacity, for the total W, and each
group becomes one of its values, usually the median. Only a tie can weigh more, and it loses
nothing. So one thinning moves the cumulative weight at any value by no more than that bound.
The outermost values stay as they are, so that codes can still be told from a long tail.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from skdisc._binning.far_codes cimport N_OUTER
from skdisc._binning.lazy_sort cimport (
    Sample,
    Span,
    settle,
    take_column,
    tie_at_weight,
    value_of,
    weight_before,
)
from skdisc._binning.samples cimport Segments, sample_of, segments_of
from skdisc._core.arrays cimport pointer
from skdisc._core.machine cimport thread_number

cnp.import_array()

cdef enum:
    MAX_HALVINGS = 60  # by then a group's weight is lost in the rounding of the total
    HEAVY = 8  # groups' worth of weight


cdef inline double weight_of(const Sample* s, int64_t start, int64_t stop) noexcept nogil:
    return weight_before(s, stop) - weight_before(s, start)


cdef int64_t group(Sample* s, double max_weight, int64_t capacity, int64_t* starts) noexcept nogil:
    """Group neighbours up to `max_weight`, never splitting a tie. Returns the groups' number."""
    cdef int64_t n = 0, start, stop, top = s.n
    cdef double target
    cdef int _value
    for _value in range(N_OUTER):
        top = settle(s, max(top - 1, 0)).start
    starts[0] = 0
    while starts[n] < s.n:
        start, stop = starts[n], top
        target = weight_before(s, start) + max_weight
        if n + 1 == capacity:
            stop = s.n
        elif n < N_OUTER or start >= top:
            stop = settle(s, start).stop
        elif target < weight_before(s, top):
            stop = tie_at_weight(s, target, Span(start, top)).start
            if stop <= start:
                stop = settle(s, start).stop
        n += 1
        starts[n] = stop
    return n


cdef int64_t thin(
    Sample* s, int64_t capacity, int64_t* starts, double* points, double* masses, uint8_t* whole
) noexcept nogil:
    cdef int64_t n = 0, g, i, start, stop, _halving
    cdef double max_weight = INFINITY
    starts[0] = 0
    while starts[n] < s.n and n < capacity:
        starts[n + 1] = settle(s, starts[n]).stop
        n += 1
    if starts[n] < s.n:
        whole[0] = False
        # Two groups in a row outweigh `max_weight`, so they fit. Heavy ties allow finer
        # groups, and halving the weight at most triples their number.
        max_weight = weight_before(s, s.n) / (capacity - 2 * N_OUTER - 1) * 2
        n = group(s, max_weight, capacity, starts)
        for _halving in range(MAX_HALVINGS):
            if 3 * n > capacity:
                break
            max_weight /= 2
            n = group(s, max_weight, capacity, starts)
    cdef double heavy = HEAVY * max_weight
    for g in range(n):
        start, stop = starts[g], starts[g + 1]
        masses[g] = stop - start
        if s.weights:  # summed afresh, as a light group can vanish in the running total
            masses[g] = 0
            for i in range(start, stop):
                masses[g] += s.weights[i]
        # A heavy tie keeps its true neighbours, so that its bin holds nothing else.
        if max_weight == INFINITY or (g and weight_of(s, starts[g - 1], start) > heavy):
            i = settle(s, start).start
        elif g + 1 < n and weight_of(s, stop, starts[g + 2]) > heavy:
            i = settle(s, stop - 1).start
        else:
            i = tie_at_weight(
                s, weight_before(s, start) / 2 + weight_before(s, stop) / 2, Span(start, stop)
            ).start
        points[g] = value_of(s, i)
    return n


cdef int64_t thin_segment(
    const Segments* segments, int64_t k, int64_t capacity, int64_t* scratch, double* out,
    int64_t row_length, uint8_t* whole,
) noexcept nogil:
    cdef Sample s = sample_of(segments, k, scratch + capacity + 1)  # `thin` takes the front
    take_column(&s)
    return thin(&s, capacity, scratch, out, out + row_length, whole) if s.n else 0


def thin_segments(
    given, const int64_t[::1] out_bounds, out, int64_t[::1] used, uint8_t[::1] whole,
    int64_t[:, ::1] scratch,
):
    """As `quantiles.cut_segments`, but the two rows of `out` get points and their weights.

    A segment keeps all its distinct values if they fit. If not, its flag in `whole` is cleared.
    """
    cdef Segments segments = segments_of(given)
    cdef int n_threads = scratch.shape[0]
    cdef int64_t k, row_length = out_bounds[segments.n], batch = 1 + segments.n // (64 * n_threads)
    cdef double* points = <double*>pointer(out, cnp.NPY_FLOAT64, 2 * row_length)
    for k in prange(
        segments.n, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=batch
    ):
        used[k] = thin_segment(
            &segments, k, out_bounds[k + 1] - out_bounds[k], &scratch[thread_number(), 0],
            points + out_bounds[k], row_length, &whole[k],
        )
