"""The weight of the rows in each cell of a cross, and the shifts that clear its margins."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int16_t, int32_t, int64_t

import numpy as np

from skdisc._core.arrays cimport has_type, pointer

cnp.import_array()

cdef enum:
    CHUNK = 2048  # rows whose keys stay in the first cache


ctypedef fused position_t:
    int16_t
    int32_t


cdef void add_steps(
    const position_t* positions, const int64_t* steps, int64_t* keys, int64_t n
) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        keys[i] += steps[positions[i]]


def tally(list positions, list steps, const double[::1] weights, double[::1] totals):
    """Add each row's weight, or 1, to the total of its key: the sum of its fields' steps.

    Position p of a field, which is at least -1, has the step `steps[field][p + 1]`.
    """
    cdef int64_t keys[CHUNK]
    cdef int64_t first, n, i, n_rows = len(positions[0])
    cdef const int64_t* own
    for first in range(0, n_rows, CHUNK):
        n = min(<int64_t>CHUNK, n_rows - first)
        for i in range(n):
            keys[i] = 0
        for field, step in zip(positions, steps):
            own = <int64_t*>pointer(step, cnp.NPY_INT64, 1) + 1
            if has_type(field, cnp.NPY_INT16):
                add_steps(<int16_t*>pointer(field, cnp.NPY_INT16, n_rows) + first, own, keys, n)
            else:
                add_steps(<int32_t*>pointer(field, cnp.NPY_INT32, n_rows) + first, own, keys, n)
        if weights is None:
            for i in range(n):
                totals[keys[i]] += 1
        else:
            for i in range(n):
                totals[keys[i]] += weights[first + i]


cdef struct Cells:
    const int64_t* groups  # cells x members
    const double* weights
    const double* inverse_totals  # of each group's weight; 0 holds its shift at zero
    int64_t n_cells
    int64_t n_members
    int64_t n_groups


cdef double gradient(const Cells* cells, const double* residuals, double* means) noexcept nogil:
    """Write each group's mean residual. Returns the weighted sum of their squares."""
    cdef int64_t i, j
    cdef double weighted, total = 0
    for i in range(cells.n_groups):
        means[i] = 0
    for i in range(cells.n_cells):
        weighted = cells.weights[i] * residuals[i]
        for j in range(i * cells.n_members, (i + 1) * cells.n_members):
            means[cells.groups[j]] += weighted
    for i in range(cells.n_groups):
        weighted = means[i]
        means[i] *= cells.inverse_totals[i]
        total += weighted * means[i]
    return total


cdef double spread(const Cells* cells, const double* direction, double* changes) noexcept nogil:
    """Write what `direction` adds to each cell. Returns the weighted sum of their squares."""
    cdef int64_t i, j
    cdef double change, total = 0
    for i in range(cells.n_cells):
        change = 0
        for j in range(i * cells.n_members, (i + 1) * cells.n_members):
            change += direction[cells.groups[j]]
        changes[i] = change
        total += cells.weights[i] * change * change
    return total


def fit_shifts(
    const int64_t[:, ::1] groups,
    const double[::1] weights,
    const double[::1] inverse_totals,
    double[:, ::1] values,
    double enough,
    int64_t max_steps,
):
    """Outputs x groups: the least-squares fit of `values`, outputs x cells, which it overwrites.

    These are conjugate gradients on the normal equations (Hestenes and Stiefel, 1952), scaled by
    the groups' weights. From zero they reach the solution of least weighted norm, so fields that
    tell the same cells apart get equal shares. They end once the weighted sum of the squares of
    the groups' mean residuals is `enough`.
    """
    cdef Cells cells = Cells(
        &groups[0, 0], &weights[0], &inverse_totals[0],
        groups.shape[0], groups.shape[1], inverse_totals.shape[0],
    )
    result = np.zeros((values.shape[0], cells.n_groups))
    cdef double[:, ::1] shifts = result
    cdef double[::1] scratch = np.zeros(2 * cells.n_groups + cells.n_cells)
    cdef double* means = &scratch[0]
    cdef double* direction = means + cells.n_groups
    cdef double* changes = direction + cells.n_groups
    cdef double size, earlier, curvature, length
    cdef int64_t output, i, _
    for output in range(values.shape[0]):
        earlier = np.inf
        for _ in range(max_steps):
            size = gradient(&cells, &values[output, 0], means)
            if not size > enough:
                break
            for i in range(cells.n_groups):
                direction[i] = means[i] + size / earlier * direction[i]
            curvature = spread(&cells, direction, changes)
            if not curvature > 0:
                break
            length, earlier = size / curvature, size
            for i in range(cells.n_groups):
                shifts[output, i] += length * direction[i]
            for i in range(cells.n_cells):
                values[output, i] -= length * changes[i]
            PyErr_CheckSignals()
    return result
