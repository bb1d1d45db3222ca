"""The joint block's products: its gradient, its whole Hessian, and what a step adds to the scores.

The block is read from the CSR matrix, a dense tile of rows at a time. Its last column is the
intercept's.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm

import numpy as np

from skdisc._core.arrays cimport Csr, column_at, csr_of, pointer, row_start, value_at
from skdisc._core.machine cimport share_start
from skdisc._newton.quadratic cimport Quadratic, quadratic_of, row_derivatives, shrunk

cnp.import_array()


cdef enum:
    ROWS = 48  # and as many columns: OpenBLAS keeps such a product on the calling thread


cdef struct Joint:
    Csr X
    const int32_t* positions
    const double* centres
    int width
    Quadratic at


cdef struct Sums:  # of one part
    double* gradient  # outputs x width
    double* hessians  # outputs x width x width; may be NULL
    double* coupling  # between classes, with their weights side by side; may be NULL
    double* scratch


cdef Joint joint_of(design, quadratic, changes) except *:
    cdef Csr X = csr_of(design.X)
    return Joint(
        X, <int32_t*>pointer(design.positions, cnp.NPY_INT32, X.n_cols),
        <double*>pointer(design.centres, cnp.NPY_FLOAT64, design.n_joint), design.n_joint + 1,
        quadratic_of(quadratic, changes),
    )


cdef inline void read_row(const Joint* joint, int64_t row, double* out) noexcept nogil:
    cdef int64_t k, position
    memset(out, 0, joint.width * sizeof(double))
    out[joint.width - 1] = 1
    if joint.width == 1:
        return
    for k in range(row_start(&joint.X, row), row_start(&joint.X, row + 1)):
        position = joint.positions[column_at(&joint.X, k)]
        if position < joint.width - 1:
            out[position] = value_at(&joint.X, k) - joint.centres[position]


cdef void add_gram(double* left, double* right, int n, int width, double* out) noexcept nogil:
    """Add leftᵀ right, both n x width, to the tiles of `out` on and below its diagonal."""
    cdef int i, j, height, breadth
    cdef char plain = c"N", flipped = c"T"
    cdef double one = 1
    for i in range((width + ROWS - 1) // ROWS):
        height = min(<int>ROWS, width - i * ROWS)
        for j in range(i + 1):
            breadth = min(<int>ROWS, width - j * ROWS)
            dgemm(
                &plain, &flipped, &breadth, &height, &n, &one, right + j * ROWS, &width,
                left + i * ROWS, &width, &one, out + (<int64_t>i * width + j) * ROWS, &width,
            )


cdef void sum_tile(const Joint* joint, int64_t first, int n, Sums sums) noexcept nogil:
    cdef int i, j, k, width = joint.width, n_outputs = joint.at.n_outputs
    cdef int all_width = width * n_outputs
    cdef double* tile = sums.scratch
    cdef double* pairs = tile + ROWS * width
    cdef double* left = pairs + 2 * ROWS * n_outputs
    cdef double* right = left + ROWS * (all_width if sums.coupling else width)
    cdef double factor, weight
    for i in range(n):
        read_row(joint, first + i, tile + i * width)
        row_derivatives(
            &joint.at, first + i, joint.at.changes + (first + i) * n_outputs,
            pairs + 2 * i * n_outputs,
        )
    for k in range(n_outputs):
        for i in range(n):
            factor = pairs[2 * (i * n_outputs + k)]
            for j in range(width):
                sums.gradient[k * width + j] += factor * tile[i * width + j]
            factor = pairs[2 * (i * n_outputs + k) + 1]
            for j in range(width if sums.hessians else 0):
                left[i * width + j] = factor * tile[i * width + j]
        if sums.hessians:
            add_gram(left, tile, n, width, sums.hessians + <int64_t>k * width * width)
    if not sums.coupling:
        return
    for i in range(n):
        weight = joint.at.weights[first + i] if joint.at.weights else 1
        for k in range(n_outputs):
            factor = joint.at.hessians[(first + i) * n_outputs + k]
            for j in range(width):
                right[i * all_width + k * width + j] = factor * tile[i * width + j]
        for j in range(all_width):
            left[i * all_width + j] = -weight * right[i * all_width + j]
    add_gram(left, right, n, all_width, sums.coupling)


cdef void sum_part(const Joint* joint, int64_t first, int64_t last, Sums sums) noexcept nogil:
    while first < last:
        sum_tile(joint, first, <int>min(<int64_t>ROWS, last - first), sums)
        first += ROWS


cdef Sums sums_of_part(
    Sums sums, int part, int64_t size, int width, int64_t n_scratch
) noexcept nogil:
    sums.gradient += part * (size + 8)
    sums.scratch += part * n_scratch
    if sums.hessians:
        sums.hessians += part * size * width
    if sums.coupling:
        sums.coupling += part * size * size
    return sums


def add_sums(design, quadratic, changes, rows, sums, int n_threads):
    """Add a range of rows to a `JointSums`, whose arrays have a first axis of parts."""
    cdef Joint joint = joint_of(design, quadratic, changes)
    cdef int part, n_parts = len(sums.gradient)
    cdef int64_t start = rows.start, n = len(rows), size = joint.width * joint.at.n_outputs
    cdef int64_t n_scratch = ROWS * (joint.width + 2 * joint.at.n_outputs + 2 * size)
    scratch = np.empty((n_parts, n_scratch))
    cdef Sums first = Sums(
        <double*>pointer(sums.gradient, cnp.NPY_FLOAT64, n_parts * (size + 8)), NULL, NULL,
        <double*>pointer(scratch, cnp.NPY_FLOAT64, 0),
    )
    if sums.hessians is not None:
        first.hessians = <double*>pointer(
            sums.hessians, cnp.NPY_FLOAT64, n_parts * size * joint.width
        )
    if sums.coupling is not None:
        first.coupling = <double*>pointer(sums.coupling, cnp.NPY_FLOAT64, n_parts * size * size)
    for part in prange(n_parts, nogil=True, num_threads=min(n_parts, n_threads)):
        sum_part(
            &joint, start + share_start(n, part, n_parts),
            start + share_start(n, part + 1, n_parts),
            sums_of_part(first, part, size, joint.width, n_scratch),
        )


cdef inline void apply_row(const Joint* joint, int64_t row, const double* steps) noexcept nogil:
    cdef int64_t k, position
    cdef int output, n = joint.at.n_outputs
    cdef double total
    for output in range(n):
        total = steps[(joint.width - 1) * n + output]
        for k in range(row_start(&joint.X, row), row_start(&joint.X, row + 1)):
            position = joint.positions[column_at(&joint.X, k)]
            if position < joint.width - 1:
                total += (
                    (value_at(&joint.X, k) - joint.centres[position]) * steps[position * n + output]
                )
        joint.at.changes[row * n + output] += <float>total


def apply(design, quadratic, changes, rows, steps, int n_threads):
    """Add the block times `steps`, which is width x outputs, to a range of rows of `changes`."""
    cdef Joint joint = joint_of(design, quadratic, changes)
    cdef double* moves = <double*>pointer(steps, cnp.NPY_FLOAT64, joint.width * joint.at.n_outputs)
    cdef int64_t row, start = rows.start, stop = rows.stop
    for row in prange(start, stop, nogil=True, num_threads=n_threads, schedule="static"):
        apply_row(&joint, row, moves)


def descend(
    const double[:, ::1] hessian, double[::1] gradient, double[::1] weights, const double[::1] l1,
    positive, int n_sweeps,
):
    """Coordinate descent (Friedman, Hastie and Tibshirani, 2010). Keeps `gradient` up to date."""
    cdef const unsigned char[::1] bounded = positive.view(np.uint8)
    cdef int64_t i, j
    cdef double step, inverse
    with nogil:
        for _ in range(n_sweeps):
            for i in range(weights.shape[0]):
                inverse = 1 / hessian[i, i]
                step = shrunk(weights[i] - gradient[i] * inverse, l1[i] * inverse, bounded[i])
                step -= weights[i]
                weights[i] += step
                for j in range(weights.shape[0] if step else 0):
                    gradient[j] += step * hessian[i, j]
