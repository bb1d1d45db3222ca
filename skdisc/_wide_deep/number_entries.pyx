"""Writes the entries that a number gives a network."""

from libc.math cimport copysign, fabs, isnan, sqrt
from libc.stdint cimport int32_t, int64_t

cdef double LIMIT = 4  # of a value, in spreads; higher tells outliers apart, and lets them dominate
SOFT_LIMIT = LIMIT


cdef inline double clip_softly(double z) noexcept nogil:
    return z / sqrt(1 + z * z / (LIMIT * LIMIT)) if fabs(z) < 1e9 else copysign(LIMIT, z)


cdef inline int64_t knots_below(const double* knots, int64_t n, double x) noexcept nogil:
    cdef int64_t k, count = 0
    for k in range(n):
        count += knots[k] < x
    return count


def write_numbers(
    const double[:] values, double centre, double scale, const double[::1] knots, int32_t start,
    int64_t[::1] ends, int32_t[::1] columns, float[::1] data,
):
    """Append each value's entries to its row, which so far `ends` there. NaN counts as `centre`.

    Column `start` has the scaled value. Every knot but the first has one of the next columns, and
    the knots on either side of the value share a weight of 1. Without `data`, only `ends` moves.
    """
    cdef int64_t i, k, at, upper, n_knots = knots.shape[0]
    cdef int64_t size = -1 if data is None else min(data.shape[0], columns.shape[0])
    cdef double x, share
    cdef int32_t[3] places
    cdef float[3] weights
    if values.shape[0] != ends.shape[0]:
        raise ValueError("There must be one value per row.")
    with nogil:
        for i in range(values.shape[0]):
            x = centre if isnan(values[i]) else values[i]
            places[0], weights[1], weights[2] = start, 0, 0
            weights[0] = <float>clip_softly((x / 2 - centre / 2) / scale * 2)
            if n_knots > 1:  # halves cannot overflow
                upper = 1 + knots_below(&knots[0] + 1, n_knots - 2, x)
                share = (x / 2 - knots[upper - 1] / 2) / (knots[upper] / 2 - knots[upper - 1] / 2)
                share = min(share, 1.0) if share > 0 else 0
                places[1], places[2] = <int32_t>(start + upper - 1), <int32_t>(start + upper)
                weights[1], weights[2] = <float>(1 - share) * (upper > 1), <float>share
            at = ends[i]
            for k in range(3):
                if weights[k] != 0 and 0 <= at < size:
                    columns[at], data[at] = places[k], weights[k]
                at += weights[k] != 0
            ends[i] = at
