"""Cuts sorted values into bins of equal weight.

Every step is a binary search on the sorted values, so a column costs about n_bins * log(n).
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t
from libc.string cimport memmove

from skdisc._kernels.arrays cimport Grid, cell, grid_of, has_type, pointer
from skdisc._kernels.machine cimport thread_number
from skdisc._kernels.transpose cimport transpose

cnp.import_array()


cpdef enum:
    SHORT = 32  # a segment up to this length may arrive unsorted
    SCRATCH_PER_BIN = 9


cdef struct Sample:
    void* values
    bint precise
    double* weights  # NULL if all are 1
    double* through  # through[i] is the sum of weights[:i + 1]
    int64_t n


cdef struct Run:
    int64_t start
    int64_t stop
    int64_t n_bins
    int64_t n_distinct  # counted no further than is needed


cdef inline double at(const Sample* s, int64_t i) noexcept nogil:
    return (<double*>s.values)[i] if s.precise else (<float*>s.values)[i]


cdef inline void put(const Sample* s, int64_t i, double value, double weight) noexcept nogil:
    if s.precise:
        (<double*>s.values)[i] = value
    else:
        (<float*>s.values)[i] = <float>value
    if s.weights:
        s.weights[i] = weight


cdef inline double weight_at(const Sample* s, int64_t i) noexcept nogil:
    return s.weights[i] if s.weights else 1.0


cdef inline double before(const Sample* s, int64_t i) noexcept nogil:
    """The weight of the first i values."""
    return s.through[i - 1] if s.weights and i else <double>i


cdef inline double weight_of(const Sample* s, const Run* run) noexcept nogil:
    return before(s, run.stop) - before(s, run.start)


cdef int64_t tie_stop(const Sample* s, int64_t i) noexcept nogil:
    """The position after the last value equal to the i-th."""
    cdef double value = at(s, i)
    cdef int64_t low = i + 1, high = s.n, middle
    if low == high or at(s, low) > value:
        return low
    while low < high:
        middle = (low + high) >> 1
        if at(s, middle) > value:
            high = middle
        else:
            low = middle + 1
    return low


cdef int64_t tie_start(const Sample* s, int64_t i) noexcept nogil:
    cdef double value = at(s, i)
    cdef int64_t low = 0, high = i, middle
    if i == 0 or at(s, i - 1) < value:
        return i
    while low < high:
        middle = (low + high) >> 1
        if at(s, middle) < value:
            low = middle + 1
        else:
            high = middle
    return low


cdef int64_t position_of(const Sample* s, double weight, int64_t low, int64_t stop) noexcept nogil:
    """The first position from `low` whose value takes the running weight past `weight`."""
    cdef int64_t high = stop - 1, middle
    while low < high:
        middle = (low + high) >> 1
        if before(s, middle + 1) > weight:
            high = middle
        else:
            low = middle + 1
    return low


cdef int64_t count_distinct(
    const Sample* s, int64_t start, int64_t stop, int64_t most
) noexcept nogil:
    cdef int64_t count = 0
    while start < stop and count < most:
        start = tie_stop(s, start)
        count += 1
    return count


cdef void prepare(Sample* s, const double* left_out, int64_t n_left_out) noexcept nogil:
    """Drop NaN and the `left_out` values, sort a short sample and add up the weights."""
    cdef bint is_sorted = s.n > SHORT, wanted
    cdef int64_t i, j, kept = 0
    cdef double value, weight, total = 0
    while s.n and at(s, s.n - 1) != at(s, s.n - 1):
        s.n -= 1
    if n_left_out or not is_sorted:
        for i in range(s.n):
            value, weight = at(s, i), weight_at(s, i)
            wanted = value == value
            for j in range(n_left_out):
                wanted &= value != left_out[j]
            if wanted:
                j = kept
                while not is_sorted and j and at(s, j - 1) > value:
                    put(s, j, at(s, j - 1), weight_at(s, j - 1))
                    j -= 1
                put(s, j, value, weight)
                kept += 1
        s.n = kept
    if s.weights:
        for i in range(s.n):
            total += s.weights[i]
            s.through[i] = total


cdef int64_t find_heavy(const Sample* s, int64_t n_bins, Run* heavy) noexcept nogil:
    """The values that weigh more than a bin's share, heaviest first."""
    cdef double total = before(s, s.n)
    cdef int64_t q, i, n_heavy = 0
    cdef Run tie = Run(0, 0, 1, 1)
    for q in range(n_bins):
        i = position_of(s, total * q / n_bins, 0, s.n)
        if i < tie.stop:
            continue
        tie.start, tie.stop = tie_start(s, i), tie_stop(s, i)
        if weight_of(s, &tie) * n_bins > total:
            i = n_heavy
            while i and weight_of(s, &heavy[i - 1]) < weight_of(s, &tie):
                heavy[i] = heavy[i - 1]
                i -= 1
            heavy[i] = tie
            n_heavy += 1
    return n_heavy


cdef int64_t plan_runs(const Sample* s, int64_t n_bins, Run* runs, Run* heavy) noexcept nogil:
    """Isolate the heavy values and share out the bins. Returns the number of runs."""
    cdef int64_t n_runs = 1, h, i, best, _spare
    cdef int left, right
    cdef double most, load
    cdef Run around
    runs[0] = Run(0, s.n, 1, 0)
    for h in range(find_heavy(s, n_bins, heavy)):
        i = 0
        while runs[i].stop <= heavy[h].start:
            i += 1
        around = runs[i]
        left, right = around.start < heavy[h].start, heavy[h].stop < around.stop
        if n_runs + left + right > n_bins:
            continue
        memmove(runs + i + 1 + left + right, runs + i + 1, (n_runs - i - 1) * sizeof(Run))
        runs[i] = Run(around.start, heavy[h].start, 1, 0)
        runs[i + left + right] = Run(heavy[h].stop, around.stop, 1, 0)
        runs[i + left] = heavy[h]
        n_runs += left + right
    for i in range(n_runs):
        runs[i].n_distinct = count_distinct(s, runs[i].start, runs[i].stop, n_bins)
    for _spare in range(n_bins - n_runs):
        best, most = 0, -1
        for i in range(n_runs):
            load = weight_of(s, &runs[i]) / runs[i].n_bins
            if runs[i].n_bins < runs[i].n_distinct and not load <= most:
                best, most = i, load
        runs[best].n_bins += 1
    return n_runs


cdef void cut_run(const Sample* s, const Run* run, int64_t* starts) noexcept nogil:
    """Where each bin of a run starts: at the gap nearest its share, leaving no bin empty."""
    cdef int64_t q, i, low, high, following = run.stop
    cdef double target
    starts[0] = run.start
    for q in range(1, run.n_bins):
        target = before(s, run.start) + weight_of(s, run) * q / run.n_bins
        i = position_of(s, target, run.start, run.stop)
        low, high = tie_start(s, i), tie_stop(s, i)
        starts[q] = low if target - before(s, low) <= before(s, high) - target else high
        if starts[q] <= starts[q - 1]:
            starts[q] = tie_stop(s, min(starts[q - 1], run.stop - 1))
    for q in range(run.n_bins - 1, 0, -1):
        starts[q] = min(starts[q], tie_start(s, following - 1))
        following = starts[q]


cdef int64_t cut(
    const Sample* s, int64_t n_bins, int64_t* scratch, double* lower, double* counts,
    double* typical,
) noexcept nogil:
    """Describe the bins of one sample, and return their number."""
    cdef int64_t used = 0, i, b, start, stop
    cdef int64_t* starts = scratch
    cdef Run* runs = <Run*>(scratch + n_bins + 1)
    cdef double below, above
    lower[0], counts[0], typical[0] = -INFINITY, 0, NAN
    if s.n == 0:
        return 1
    if count_distinct(s, 0, s.n, n_bins + 1) <= n_bins:
        starts[0] = 0
        while starts[used] < s.n:
            starts[used + 1] = tie_stop(s, starts[used])
            used += 1
    else:
        for i in range(plan_runs(s, n_bins, runs, runs + n_bins)):
            cut_run(s, &runs[i], starts + used)
            used += runs[i].n_bins
        starts[used] = s.n
    for b in range(used):
        start, stop = starts[b], starts[b + 1]
        if b:
            below, above = at(s, start - 1), at(s, start)
            lower[b] = (below / 2 + above / 2 if below / 2 + above / 2 > below else above) + 0.0
        counts[b] = stop - start
        if s.weights:  # summed afresh, as a light bin can vanish in the running total
            counts[b] = 0
            for i in range(start, stop):
                counts[b] += s.weights[i]
        i = position_of(s, before(s, start) / 2 + before(s, stop) / 2, start, stop)
        typical[b] = at(s, i) + 0.0
    return used


cdef int64_t cut_segment(
    Sample sample, int64_t start, int64_t stop, const double* left_out, int64_t n_left_out,
    int64_t n_bins, int64_t* scratch, double* out, int64_t n_slots,
) noexcept nogil:
    sample.values = <char*>sample.values + start * (8 if sample.precise else 4)
    sample.n = stop - start
    if sample.weights:
        sample.weights += start
        sample.through += start
    prepare(&sample, left_out, n_left_out)
    return cut(&sample, n_bins, scratch, out, out + n_slots, out + 2 * n_slots)


def cut_segments(
    values, weights, through, const int64_t[::1] bounds, left_out, const int64_t[::1] slots, out,
    int64_t[::1] used, int64_t[:, ::1] scratch, int n_threads,
):
    """Cut each segment `values[bounds[k]:bounds[k + 1]]`, sorted unless SHORT, and overwritten.

    Segment k may have `slots[k + 1] - slots[k]` bins and gets `used[k]`. Their lower edges,
    weights and medians go to the three rows of `out`, from `slots[k]`.
    """
    cdef int64_t k, n_segments = used.shape[0], n = bounds[n_segments], n_slots = slots[n_segments]
    cdef Sample sample = Sample(NULL, has_type(values, cnp.NPY_FLOAT64), NULL, NULL, 0)
    sample.values = pointer(values, cnp.NPY_FLOAT64 if sample.precise else cnp.NPY_FLOAT32, n)
    if weights is not None:
        sample.weights = <double*>pointer(weights, cnp.NPY_FLOAT64, n)
        sample.through = <double*>pointer(through, cnp.NPY_FLOAT64, n)
    cdef double* skipped = <double*>pointer(left_out, cnp.NPY_FLOAT64, 0)
    cdef int64_t n_skipped = len(left_out)
    cdef double* bins = <double*>pointer(out, cnp.NPY_FLOAT64, 3 * n_slots)
    for k in prange(n_segments, nogil=True, num_threads=n_threads, schedule="guided"):
        used[k] = cut_segment(
            sample, bounds[k], bounds[k + 1], skipped, n_skipped, slots[k + 1] - slots[k],
            &scratch[thread_number(), 0], bins + slots[k], n_slots,
        )


cdef void copy_block(
    const Grid* grid, const int64_t* columns, int64_t n_columns, int64_t first, char* out, int simd
) noexcept nogil:
    cdef int64_t j, row, stop = min(first + 256, grid.n_rows)
    if (
        not grid.precise and grid.col_stride == 4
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
            if grid.precise:
                (<double*>out)[j * grid.n_rows + row] = cell(grid, row, columns[j])
            else:
                (<float*>out)[j * grid.n_rows + row] = <float>cell(grid, row, columns[j])


def copy_columns(dense, const int64_t[::1] columns, out, int simd, int n_threads):
    """Lay the given sorted columns end to end in `out`, reading `dense` once."""
    cdef Grid grid = grid_of(dense)
    cdef int64_t block, n_columns = columns.shape[0]
    cdef char* target = <char*>pointer(
        out, cnp.NPY_FLOAT64 if grid.precise else cnp.NPY_FLOAT32, n_columns * grid.n_rows
    )
    for block in prange(
        (grid.n_rows + 255) // 256, nogil=True, num_threads=n_threads, schedule="static"
    ):
        copy_block(&grid, &columns[0], n_columns, 256 * block, target, simd)
