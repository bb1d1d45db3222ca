"""The Newton step of a curve over ordered bins, whose increments have heavy-tailed priors.

The curve f is a line plus a random walk: f[j + 1] - f[j] is normal with mean slope × rise[j] and
variance v[j] = gap[j] / (λ u[j]). A pass from each end gathers what the bins on either side of an
increment say (the two-filter smoother of Fraser and Potter, 1969). With q their precision and r
their score, the increment becomes (mean + v r) / (1 + v q), with d = v q / (1 + v q) degrees of
freedom. Its local weight is then that of Student's t as a mixture of normals (West, 1984),

    u = (ν + 1) / (ν + λ Δ² / (φ gap) + (1 - d) / u),

for the walk's share Δ of it and the dispersion φ. So the curve is flat where nothing happens, and
steps where the data insists. A monotone curve pools the increments of the wrong sign, by an
active-set method.
"""

cimport cython
from libc.stdint cimport int64_t

import numpy as np


cdef enum:
    MAX_POOLINGS = 50


cdef struct Side:  # the bins on one side say -precision f² / 2 + score f
    double precision, score


cdef inline Side carried(Side side, double mean, double variance) noexcept nogil:
    cdef double kept = 1 / (1 + side.precision * variance)
    return Side(side.precision * kept, (side.score + side.precision * mean) * kept)


@cython.final
cdef class RandomWalk:
    """One field's bins, which are the cells from 1 of a coded term, and their local weights."""

    cdef int64_t n_bins
    cdef int sign
    cdef double tail
    cdef const double[::1] rises, gaps
    cdef double[:, ::1] scratch
    cdef unsigned char[::1] pooled
    cdef public double[:, ::1] local_weights
    cdef readonly double effective_dof, squared_norm

    def __init__(self, rises, gaps, int n_outputs, int sign, double tail):
        """`sign` is that of a monotone curve's increments, or 0, and `tail` is ν."""
        self.n_bins, self.rises, self.gaps = len(gaps) + 1, rises, gaps
        self.sign, self.tail = sign, tail
        self.local_weights = np.ones((n_outputs, self.n_bins))
        self.scratch = np.empty((4, 2 * self.n_bins))
        self.pooled = np.zeros(self.n_bins, np.uint8)

    cdef bint gather(self, double slope, const double* variances) noexcept nogil:
        """Fill in each bin's sides, itself included. Returns whether the pooling changed."""
        cdef const Side* own = <Side*>&self.scratch[0, 0]
        cdef Side* left = <Side*>&self.scratch[1, 0]
        cdef Side* right = <Side*>&self.scratch[2, 0]
        cdef int64_t j, last = self.n_bins - 1
        cdef Side side
        cdef bint changed = False, wrong
        left[0], right[last] = own[0], own[last]
        for j in range(last):
            side = left[j]
            if not self.pooled[j]:
                side = carried(side, slope * self.rises[j], variances[j])
            left[j + 1] = Side(side.precision + own[j + 1].precision, side.score + own[j + 1].score)
        for j in range(last - 1, -1, -1):
            side = right[j + 1]
            if not self.pooled[j]:
                side = carried(side, -slope * self.rises[j], variances[j])
            right[j] = Side(side.precision + own[j].precision, side.score + own[j].score)
        for j in range(last if self.sign else 0):
            wrong = self.sign * (slope * self.rises[j] + variances[j] * self.across(j).score) < 0
            changed |= wrong != self.pooled[j]
            self.pooled[j] = wrong
        return changed

    cdef inline Side across(self, int64_t j) noexcept nogil:
        """What the data says of an increment."""
        cdef Side left = (<Side*>&self.scratch[1, 0])[j], right = (
            <Side*>&self.scratch[2, 0]
        )[j + 1]
        cdef double inverse = 1 / (left.precision + right.precision)
        return Side(
            left.precision * right.precision * inverse,
            (right.score * left.precision - left.score * right.precision) * inverse,
        )

    def best_slopes(self, const double[:, ::1] weights, double ratio, double[::1] slopes):
        """Split the curve anew into line and walk. `ratio` is the line's penalty over λ."""
        cdef int64_t j, k
        cdef double precision, score, weight
        for k in range(slopes.shape[0]):
            precision, score = ratio, 0
            for j in range(self.n_bins - 1):
                weight = self.local_weights[k, j] * self.rises[j] / self.gaps[j]
                precision += weight * self.rises[j]
                score += weight * (weights[j + 2, k] - weights[j + 1, k])
            slopes[k] = score / precision if self.sign * score >= 0 else 0

    def solve(
        self, const double[:, :, ::1] sums, const double[:, ::1] weights, const double[::1] slopes,
        double penalty, double dispersion, double[:, ::1] steps, double[:, ::1] variances,
    ):
        """Write the bins' steps and posterior variances. A positive `dispersion` moves u too."""
        cdef Side* own = <Side*>&self.scratch[0, 0]
        cdef const Side* left = <Side*>&self.scratch[1, 0]
        cdef const Side* right = <Side*>&self.scratch[2, 0]
        cdef double* prior = &self.scratch[3, 0]
        cdef double* u
        cdef double value, mean, kept, walked, square
        cdef int64_t j, k, last = self.n_bins - 1
        cdef Side side
        self.effective_dof = self.squared_norm = 0
        for k in range(slopes.shape[0]):
            u = &self.local_weights[k, 0]
            for j in range(self.n_bins):
                own[j].precision = sums[j + 1, k, 1] + 1e-3 / self.n_bins
                own[j].score = own[j].precision * weights[j + 1, k] - sums[j + 1, k, 0]
            for j in range(last):
                prior[j] = self.gaps[j] / (penalty * u[j])
            for _ in range(MAX_POOLINGS):
                if not self.gather(slopes[k], prior):
                    break
            value = right[0].score / right[0].precision
            for j in range(self.n_bins):
                steps[j + 1, k] = value - weights[j + 1, k]
                variances[j + 1, k] = 1 / (
                    left[j].precision + right[j].precision - own[j].precision
                )
                if j == last:
                    break
                side, mean = self.across(j), slopes[k] * self.rises[j]
                kept = 1 / (1 + prior[j] * side.precision)
                walked = -mean if self.pooled[j] else (mean + prior[j] * side.score) * kept - mean
                value += mean + walked
                square = walked * walked / self.gaps[j]
                self.effective_dof += 0 if self.pooled[j] else 1 - kept  # or they stiffen the rest
                self.squared_norm += u[j] * square
                if dispersion > 0:
                    u[j] = (self.tail + 1) / (
                        self.tail + penalty * square / dispersion + kept / u[j]
                    )
