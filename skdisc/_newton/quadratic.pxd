# The quadratic approximation that stands for the objective while a step is sought, as kernels read
# it.
#
# For a change u of the scores, row i contributes g·u + u·H u / 2, and so has the gradient g + H u.
# With one output H is the number h. With many classes it is w (diag(p) - p pᵀ), and `hessians`
# holds p.
cimport numpy as cnp
from libc.stdint cimport int64_t

from skdisc._core.arrays cimport pointer
from skdisc._training.examples cimport optional


cdef struct Quadratic:
    int64_t n_rows
    int n_outputs
    float* gradients
    float* hessians
    const double* weights  # NULL for ones; only many classes read them
    float* changes  # u


cdef struct Penalty:  # by position: l2 (w - prior)² / 2 + l1 |w|
    const double* l2
    const double* l1  # NULL for none
    const double* priors  # NULL for zeros
    bint positive


cdef inline Quadratic quadratic_of(object quadratic, object changes) except *:
    cdef Quadratic out
    out.n_rows, out.n_outputs = quadratic.gradients.shape
    cdef int64_t size = out.n_rows * out.n_outputs
    out.gradients = <float*>pointer(quadratic.gradients, cnp.NPY_FLOAT32, size)
    out.hessians = <float*>pointer(quadratic.hessians, cnp.NPY_FLOAT32, size)
    out.weights = optional(quadratic.weights, out.n_rows)
    out.changes = <float*>pointer(changes, cnp.NPY_FLOAT32, size)
    return out


cdef inline Penalty penalty_of(object penalty, int64_t n_positions, int n_outputs) except *:
    return Penalty(
        optional(penalty.l2, n_positions), optional(penalty.l1, n_positions),
        optional(penalty.priors, n_positions * n_outputs), penalty.positive,
    )


cdef inline double class_mean(const float* p, const float* values, int n) noexcept nogil:
    cdef float total = 0
    cdef int k
    for k in range(n):
        total += p[k] * values[k]
    return total


cdef inline void row_derivatives(
    const Quadratic* at, int64_t row, const float* u, double* pairs
) noexcept nogil:
    """Each output's gradient after the change u, and its entry on the Hessian's diagonal."""
    cdef int k, n = at.n_outputs
    cdef const float* g = at.gradients + row * n
    cdef const float* h = at.hessians + row * n
    if n == 1:
        pairs[0], pairs[1] = g[0] + h[0] * u[0], h[0]
        return
    cdef float one = 1, mean = <float>class_mean(h, u, n)
    cdef float weight = <float>at.weights[row] if at.weights else one
    for k in range(n):
        pairs[2 * k] = g[k] + weight * h[k] * (u[k] - mean)
        pairs[2 * k + 1] = weight * h[k] * (one - h[k] + <float>1e-7)


cdef inline double shrunk(double target, double threshold, bint positive) noexcept nogil:
    """The proximal map of L1 and of the lower bound."""
    if target > threshold:
        return target - threshold
    return 0 if positive or target >= -threshold else target + threshold


cdef inline double weight_step(
    const Penalty* penalty, int64_t position, int64_t at, double weight, double gradient,
    double hessian,
) noexcept nogil:
    """The Newton step -(G + l2 (w - prior)) / (H + l2) of one weight, within L1 and the bound."""
    cdef double l2 = penalty.l2[position], inverse = 1 / (hessian + l2 + 1e-300)
    cdef double pull = l2 * (weight - penalty.priors[at] if penalty.priors else weight)
    cdef double step = -(gradient + pull) * inverse
    if penalty.l1:
        return shrunk(weight + step, penalty.l1[position] * inverse, penalty.positive) - weight
    return max(step, -weight) if penalty.positive else step
