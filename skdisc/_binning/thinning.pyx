"""Thins columns of weighted values to a bounded number of points that keep their quantiles."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from skdisc._core.arrays cimport has_type, pointer
from skdisc._binning.lazy_sort cimport (
    Sample,
    Span,
    add_up,
    before,
    bitmap_words,
    make_keys,
    settle,
    tie_at_weight,
    value_of,
)
from skdisc._core.machine cimport thread_number

cnp.import_array()

cdef enum:
    MOST_HALVINGS = 60  # by then a group's weight is lost in the rounding of the total
    HEAVY = 8  # groups' worth of weight


cdef struct Job:
    char* values
    double* weights
    bint is_float64
    const double* left_out
    int64_t n_left_out
    double* points
    double* masses


cdef inline double weight_of(const Sample* s, int64_t start, int64_t stop) noexcept nogil:
    return before(s, stop) - before(s, start)


cdef int64_t group(Sample* s, double most, int64_t room, int64_t* starts) noexcept nogil:
    """Group neighbours up to a weight of `most`, never splitting a tie. Returns their number."""
    cdef int64_t n = 0, start, stop
    cdef double target
    starts[0] = 0
    while starts[n] < s.n:
        start, stop = starts[n], s.n
        target = before(s, start) + most
        if n + 1 < room and target < before(s, s.n):
            stop = tie_at_weight(s, target, Span(start, s.n)).start
            if stop <= start:
                stop = settle(s, start).stop
        n += 1
        starts[n] = stop
    return n


cdef int64_t thin(
    Sample* s, int64_t room, int64_t* starts, double* points, double* masses
) noexcept nogil:
    cdef int64_t n = 0, g, i, start, stop, _halving
    cdef double most = INFINITY
    starts[0] = 0
    while starts[n] < s.n and n < room:
        starts[n + 1] = settle(s, starts[n]).stop
        n += 1
    if starts[n] < s.n:
        # Two groups in a row outweigh `most`, so they fit. Heavy ties leave room for finer
        # groups, and halving the weight at most triples their number.
        most = before(s, s.n) / room * 2
        n = group(s, most, room, starts)
        for _halving in range(MOST_HALVINGS):
            if 3 * n > room:
                break
            most /= 2
            n = group(s, most, room, starts)
    for g in range(n):
        start, stop = starts[g], starts[g + 1]
        masses[g] = stop - start
        if s.weights:  # summed afresh, as a light group can vanish in the running total
            masses[g] = 0
            for i in range(start, stop):
                masses[g] += s.weights[i]
        # A heavy tie keeps its true neighbours, so that its bin holds nothing else.
        if most == INFINITY or (g and weight_of(s, starts[g - 1], start) > HEAVY * most):
            i = settle(s, start).start
        elif g + 1 < n and weight_of(s, stop, starts[g + 2]) > HEAVY * most:
            i = settle(s, stop - 1).start
        else:
            i = tie_at_weight(
                s, before(s, start) / 2 + before(s, stop) / 2, Span(start, stop)
            ).start
        points[g] = value_of(s, i)
    return n


cdef int64_t thin_segment(
    const Job* job, Span segment, int64_t slot, int64_t room, int64_t* scratch
) noexcept nogil:
    cdef Sample s
    s.keys = job.values + segment.start * (8 if job.is_float64 else 4)
    s.is_float64, s.n = job.is_float64, segment.stop - segment.start
    s.weights = job.weights + segment.start if job.weights else NULL
    s.splits = <uint64_t*>scratch + room + 1
    s.ties = s.splits + bitmap_words(s.n)
    s.through = <double*>(s.ties + bitmap_words(s.n))
    s.spare = s.through + (s.n if s.weights else 0)
    if job.is_float64:
        make_keys(&s, <int64_t*>s.keys, job.left_out, job.n_left_out)
    else:
        make_keys(&s, <int32_t*>s.keys, job.left_out, job.n_left_out)
    if s.n == 0:
        return 0
    if s.weights:
        add_up(&s, Span(0, s.n), INFINITY)
    return thin(&s, room, scratch, job.points + slot, job.masses + slot)


def thin_segments(
    values, weights, const int64_t[::1] bounds, left_out, const int64_t[::1] slots, out,
    int64_t[::1] used, int64_t[:, ::1] scratch,
):
    """As `quantiles.cut_segments`, but the two rows of `out` get points and their weights.

    A segment with no more distinct values than slots keeps them all.
    """
    cdef int64_t k, n_segments = used.shape[0], n = bounds[n_segments]
    cdef int n_threads = scratch.shape[0]
    cdef int64_t batch = 1 + n_segments // (64 * n_threads)
    cdef Job job
    job.is_float64 = has_type(values, cnp.NPY_FLOAT64)
    job.values = <char*>pointer(values, cnp.NPY_FLOAT64 if job.is_float64 else cnp.NPY_FLOAT32, n)
    job.weights = NULL if weights is None else <double*>pointer(weights, cnp.NPY_FLOAT64, n)
    job.left_out, job.n_left_out = <double*>pointer(left_out, cnp.NPY_FLOAT64, 0), len(left_out)
    job.points = <double*>pointer(out, cnp.NPY_FLOAT64, 2 * slots[n_segments])
    job.masses = job.points + slots[n_segments]
    for k in prange(
        n_segments, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=batch
    ):
        used[k] = thin_segment(
            &job, Span(bounds[k], bounds[k + 1]), slots[k], slots[k + 1] - slots[k],
            &scratch[thread_number(), 0],
        )
