"""Cuts columns of values into bins of equal weight, exactly and without sorting them whole.

With a total weight W and B bins, cut q lies in the gap between distinct values whose cumulative
weight is nearest to q W / B, and its edge is halfway across that gap. A value that weighs more
than W / B first gets a bin to itself. The runs of values between such values then share the
other bins, each going in turn to the run with the most weight per bin, and are cut by that rule.
A lighter value gets a bin to itself if it is a far-off code (far_codes.pxd).
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t
from libc.string cimport memmove

from skdisc._binning.far_codes cimport MAX_CODES, find_codes
from skdisc._binning.lazy_sort cimport (
    Sample,
    Span,
    bitmap_words,
    settle,
    take_column,
    tie_at_weight,
    value_of,
    weight_before,
)
from skdisc._binning.preselect cimport preselect, preselect_words
from skdisc._binning.samples cimport Segments, sample_of, segments_of
from skdisc._core.arrays cimport Grid, cell, grid_of, pointer
from skdisc._core.machine cimport thread_number
from skdisc._core.transpose cimport transpose

cnp.import_array()


cdef struct Run:
    Span span
    int64_t n_bins
    int64_t n_distinct  # counted no further than is needed


cdef inline double weight_of(const Sample* s, Span span) noexcept nogil:
    return weight_before(s, span.stop) - weight_before(s, span.start)


cdef int64_t count_distinct(Sample* s, Span span, int64_t most) noexcept nogil:
    cdef int64_t count = 0
    while span.start < span.stop and count < most:
        span.start = settle(s, span.start).stop
        count += 1
    return count


cdef int64_t find_heavy(Sample* s, int64_t n_bins, Span* heavy) noexcept nogil:
    """The values that weigh more than a bin's share, heaviest first."""
    cdef double total = weight_before(s, s.n)
    cdef int64_t q, i, n_heavy = 0, seen = 0
    cdef Span tie
    for q in range(n_bins):
        tie = tie_at_weight(s, total / n_bins * q, Span(0, s.n))
        if tie.start >= seen and weight_of(s, tie) * n_bins > total:
            i = n_heavy
            while i and weight_of(s, heavy[i - 1]) < weight_of(s, tie):
                heavy[i] = heavy[i - 1]
                i -= 1
            heavy[i] = tie
            n_heavy += 1
        seen = max(seen, tie.stop)
    return n_heavy


cdef int64_t isolate(Span tie, Run* runs, int64_t n_runs, int64_t max_runs) noexcept nogil:
    """Make a tie a run of its own, if there is room. Returns the new number of runs."""
    cdef int64_t i = 0
    while runs[i].span.stop <= tie.start:
        i += 1
    cdef Span around = runs[i].span
    cdef int left = around.start < tie.start, right = tie.stop < around.stop
    if n_runs + left + right > max_runs:
        return n_runs
    memmove(runs + i + 1 + left + right, runs + i + 1, (n_runs - i - 1) * sizeof(Run))
    runs[i] = Run(Span(around.start, tie.start), 1, 0)
    runs[i + left + right] = Run(Span(tie.stop, around.stop), 1, 0)
    runs[i + left] = Run(tie, 1, 0)
    return n_runs + left + right


cdef int64_t plan_runs(
    Sample* s, const Segments* given, int64_t n_bins, Run* runs, Span* heavy
) noexcept nogil:
    """Isolate the codes and the heavy values, and share out the bins. Returns how many runs."""
    cdef int64_t n_runs = 1, i, best, _extra_bin
    cdef int high
    cdef double most, load
    cdef Span[MAX_CODES] codes
    runs[0] = Run(Span(0, s.n), 1, 0)
    for high in range(2):
        for i in range(find_codes(s, given, high, codes)):
            n_runs = isolate(codes[i], runs, n_runs, (n_bins + 1) // 2)  # half are for the others
    for i in range(find_heavy(s, n_bins, heavy)):
        n_runs = isolate(heavy[i], runs, n_runs, n_bins)
    for i in range(n_runs):
        runs[i].n_distinct = count_distinct(s, runs[i].span, n_bins)
    for _extra_bin in range(n_bins - n_runs):
        best, most = 0, -1
        for i in range(n_runs):
            load = weight_of(s, runs[i].span) / runs[i].n_bins
            if runs[i].n_bins < runs[i].n_distinct and not load <= most:
                best, most = i, load
        runs[best].n_bins += 1
    return n_runs


cdef void cut_run(Sample* s, Span span, int64_t n_bins, int64_t* starts) noexcept nogil:
    """Where each bin of a run starts: at the gap nearest its share, leaving no bin empty."""
    cdef int64_t q, following = span.stop
    cdef double target
    cdef Span tie
    starts[0] = span.start
    for q in range(1, n_bins):
        target = weight_before(s, span.start) + weight_of(s, span) * q / n_bins
        tie = tie_at_weight(s, target, span)
        starts[q] = tie.stop
        if target - weight_before(s, tie.start) <= weight_before(s, tie.stop) - target:
            starts[q] = tie.start
        if starts[q] <= starts[q - 1]:
            starts[q] = settle(s, min(starts[q - 1], span.stop - 1)).stop
    for q in range(n_bins - 1, 0, -1):
        starts[q] = min(starts[q], settle(s, following - 1).start)
        following = starts[q]


cdef int64_t cut(
    Sample* s, const Segments* given, int64_t n_bins, int64_t* scratch, double* lower,
    double* counts, double* typical, double* smallest,
) noexcept nogil:
    """Describe the bins of one sample, and return their number."""
    cdef int64_t used = 0, i, b
    cdef int64_t* starts = scratch
    cdef Run* runs = <Run*>(scratch + n_bins + 1)
    cdef double below, above, middle
    cdef Span span
    lower[0], counts[0], typical[0], smallest[0] = -INFINITY, 0, NAN, -INFINITY
    if s.n == 0:
        return 1
    if count_distinct(s, Span(0, s.n), n_bins + 1) <= n_bins:
        starts[0] = 0
        while starts[used] < s.n:
            starts[used + 1] = settle(s, starts[used]).stop
            used += 1
    else:
        for i in range(plan_runs(s, given, n_bins, runs, <Span*>(runs + n_bins))):
            cut_run(s, runs[i].span, runs[i].n_bins, starts + used)
            used += runs[i].n_bins
        starts[used] = s.n
    for b in range(used):
        span = Span(starts[b], starts[b + 1])
        if b:
            below = value_of(s, settle(s, span.start - 1).start)
            above = value_of(s, settle(s, span.start).start)
            lower[b] = (below / 2 + above / 2 if below / 2 + above / 2 > below else above) + 0.0
            smallest[b] = above
        counts[b] = span.stop - span.start
        if s.weights:  # summed afresh, as a light bin can vanish in the running total
            counts[b] = 0
            for i in range(span.start, span.stop):
                counts[b] += s.weights[i]
        middle = weight_before(s, span.start) / 2 + weight_before(s, span.stop) / 2
        typical[b] = value_of(s, tie_at_weight(s, middle, span).start)
    return used


cdef int64_t cut_segment(
    const Segments* segments, int64_t k, int64_t n_bins, int64_t* scratch, double* out,
    int64_t row_length, int simd,
) noexcept nogil:
    cdef int64_t* room = scratch + 7 * n_bins + 1  # `cut` takes the front
    cdef int64_t n = segments.bounds[k + 1] - segments.bounds[k]
    cdef Sample s = sample_of(
        segments, k, room + preselect_words(n, 8 if segments.is_float64 else 4)
    )
    if not preselect(&s, n_bins, room, simd):
        take_column(&s)
    return cut(
        &s, segments, n_bins, scratch,
        out, out + row_length, out + 2 * row_length, out + 3 * row_length,
    )


def scratch_size(int64_t n_bins, int64_t longest, int item_size, bint weighted):
    """The int64 items that one thread of `cut_segments` needs."""
    cdef int64_t sample = 2 * bitmap_words(longest) + longest * (8 * weighted + item_size) // 8 + 1
    return 7 * n_bins + 1 + preselect_words(longest, item_size) + sample


def cut_segments(
    given, const int64_t[::1] out_bounds, out, int64_t[::1] used, int64_t[:, ::1] scratch,
    int simd,
):
    """Cut each of the `Segments`, overwriting its values and weights.

    Segment k may have `out_bounds[k + 1] - out_bounds[k]` bins and gets `used[k]`. Their lower
    edges, weights, medians and smallest values go to the four rows of `out`, from `out_bounds[k]`.
    Each row of `scratch` serves a thread.
    """
    cdef Segments segments = segments_of(given)
    cdef int n_threads = scratch.shape[0]
    cdef int64_t k, row_length = out_bounds[segments.n], batch = 1 + segments.n // (64 * n_threads)
    cdef double* lower = <double*>pointer(out, cnp.NPY_FLOAT64, 4 * row_length)
    for k in prange(
        segments.n, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=batch
    ):
        used[k] = cut_segment(
            &segments, k, out_bounds[k + 1] - out_bounds[k], &scratch[thread_number(), 0],
            lower + out_bounds[k], row_length, simd,
        )


cdef void copy_block(
    const Grid* grid, const int64_t* columns, int64_t n_columns, int64_t first, char* out, int simd
) noexcept nogil:
    cdef int64_t j, row, stop = min(first + 256, grid.n_rows)
    if (
        not grid.is_float64 and grid.col_stride == 4
        and columns[n_columns - 1] - columns[0] == n_columns - 1
    ):
        for j in range((n_columns + 3) // 4):  # few target rows at once, as they share cache sets
            transpose(
                grid.data + first * grid.row_stride + 4 * columns[4 * j], grid.row_stride,
                out + 4 * (4 * j * grid.n_rows + first), 4 * grid.n_rows, stop - first,
                min(4, n_columns - 4 * j), simd,
            )
        return
    for j in range(n_columns):
        for row in range(first, stop):
            if grid.is_float64:
                (<double*>out)[j * grid.n_rows + row] = cell(grid, row, columns[j])
            else:
                (<float*>out)[j * grid.n_rows + row] = <float>cell(grid, row, columns[j])


def copy_columns(dense, const int64_t[::1] columns, out, int simd, int n_threads):
    """Lay the given sorted columns end to end in `out`, reading `dense` once."""
    cdef Grid grid = grid_of(dense)
    cdef int64_t block, n_columns = columns.shape[0]
    cdef char* target = <char*>pointer(
        out, cnp.NPY_FLOAT64 if grid.is_float64 else cnp.NPY_FLOAT32, n_columns * grid.n_rows
    )
    for block in prange(
        (grid.n_rows + 255) // 256, nogil=True, num_threads=n_threads, schedule="static"
    ):
        copy_block(&grid, &columns[0], n_columns, 256 * block, target, simd)
