"""Backfitting (Hastie and Tibshirani, 1990) by Newton steps, one term at a time.

A term's cells share no rows, so its Hessian is diagonal. With G and H the sums over a cell's rows
and λ the term's L2 penalty, the cell's weight w moves by

    -(G + λ w) / (H + λ),

and has H / (H + λ) effective degrees of freedom.

It takes the losses whose link is canonical, so that a row's gradient is its prediction less y. Each
row keeps its prediction in a form that a step changes without an exponential: the residual, the
odds, or the probabilities. A step is applied during the pass that the next step needs anyway.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport exp
from libc.stdint cimport int32_t, int64_t

import numpy as np

from skdisc._additive.interrupts cimport allow_interrupt
from skdisc._core.arrays cimport pointer
from skdisc._core.machine cimport share_start
from skdisc._training.row_losses cimport IDENTITY, MANY_CLASSES, SIGMOID

cnp.import_array()


cdef enum:
    N_PARTS = 4  # fixed, so that sums do not depend on the threads
    ROWS_PER_PART = 4096


cdef struct Model:
    int link
    int n_outputs
    int64_t n_rows
    float* predictions
    const float* y
    const float* weights


cdef inline void move(const Model* model, int64_t row, const float* changes) noexcept nogil:
    """Add to the residual, or multiply the odds or probabilities."""
    cdef float* predicted = model.predictions + row * model.n_outputs
    cdef float total = 0
    cdef int k
    if model.link == IDENTITY:
        predicted[0] += changes[0]
    elif model.link == SIGMOID:
        predicted[0] = min(max(predicted[0] * changes[0], <float>1e-15), <float>1e15)
    else:
        for k in range(model.n_outputs):
            predicted[k] = predicted[k] * changes[k] + <float>1e-15
            total += predicted[k]
        total = <float>1 / total
        for k in range(model.n_outputs):
            predicted[k] *= total


cdef struct Derivatives:
    float gradient
    float hessian


cdef inline Derivatives derivatives_of(const Model* model, int64_t row, int k) noexcept nogil:
    """For a weight of 1."""
    cdef float one = 1, rest, predicted = model.predictions[row * model.n_outputs + k]
    if model.link == IDENTITY:
        return Derivatives(predicted, one)
    if model.link == SIGMOID:
        rest = one / (one + predicted)
        return Derivatives(predicted * rest - model.y[row], predicted * rest * rest)
    rest = max(one - predicted, <float>1e-7)
    return Derivatives(predicted - <float>(<int>model.y[row] == k), predicted * rest)


cdef inline void sweep_rows(
    Model model, int link, int n_outputs, int64_t first, int64_t last, const int32_t* moved,
    const float* changes, const int32_t* cells, double* sums,
) noexcept nogil:
    cdef int64_t row
    cdef int k
    cdef double* cell
    cdef Derivatives found
    model.link, model.n_outputs = link, n_outputs
    for row in range(first, last):
        if moved:
            move(&model, row, changes + <int64_t>moved[row] * n_outputs)
        if cells:
            cell = sums + 2 * <int64_t>cells[row] * n_outputs
            for k in range(n_outputs):
                found = derivatives_of(&model, row, k)
                cell[2 * k] += model.weights[row] * found.gradient
                cell[2 * k + 1] += model.weights[row] * found.hessian


cdef void sweep_part(
    const Model* model, int64_t first, int64_t last, const int32_t* moved, const float* changes,
    const int32_t* cells, double* sums,
) noexcept nogil:
    # Constant arguments give each loss a loop of its own.
    if model.link == IDENTITY:
        sweep_rows(model[0], IDENTITY, 1, first, last, moved, changes, cells, sums)
    elif model.link == SIGMOID:
        sweep_rows(model[0], SIGMOID, 1, first, last, moved, changes, cells, sums)
    else:
        sweep_rows(
            model[0], MANY_CLASSES, model.n_outputs, first, last, moved, changes, cells, sums
        )


cdef inline double newton(
    const Model* model, double gradient, double hessian, float* weight, double penalty,
    double* totals,
) noexcept nogil:
    """Step one weight. `totals` gathers the degrees of freedom and the squared weights."""
    cdef double inverse = 1 / (hessian + penalty)
    cdef double step = -(gradient + penalty * weight[0]) * inverse
    if model.link == MANY_CLASSES:  # all classes move at once, so rivals would each close the gap
        step *= 0.55
    if model.link != IDENTITY:
        step = min(max(step, -1.0), 1.0)
    weight[0] += <float>step
    totals[0] += hessian * inverse
    totals[1] += weight[0] * weight[0]
    return step


cdef inline float change_of(const Model* model, double step) noexcept nogil:
    return <float>(step if model.link == IDENTITY else exp(min(max(step, -20.0), 20.0)))


cdef inline float share_of(float hessian, float total, float penalty) noexcept nogil:
    """How far a cell's weight follows one row, over how far it follows the rest."""
    return hessian / (max(total - hessian, <float>0) + penalty)


@cython.final
cdef class Backfit:
    """A coded term gives each row's cell, from 1, or 0 for none. A listed one is a CSC matrix.

    A term's `weights` and `hessians` are float32, cells x outputs. `thread_count` is called
    before each pass over the rows, with the number of its parts if that is fixed.
    """

    cdef Model model
    cdef object thread_count, held, moved, changes

    def __init__(self, int link, predictions, y, weights, thread_count):
        self.held, self.thread_count = (predictions, y, weights), thread_count
        n_rows, n_outputs = predictions.shape
        self.model = Model(
            link, n_outputs, n_rows, <float*>pointer(predictions, cnp.NPY_FLOAT32, 0),
            <float*>pointer(y, cnp.NPY_FLOAT32, n_rows),
            <float*>pointer(weights, cnp.NPY_FLOAT32, n_rows),
        )

    cdef int sweep(self, const int32_t* cells, double* sums, int64_t size, int n_parts) except -1:
        """Apply the last step, and add up each part's rows by cell."""
        cdef const int32_t* moved = NULL
        cdef const float* changes = NULL
        cdef int64_t n_rows = self.model.n_rows
        cdef int part, n_threads = self.thread_count(n_parts)
        if self.moved is not None:
            moved = <int32_t*>pointer(self.moved, cnp.NPY_INT32, n_rows)
            changes = <float*>pointer(self.changes, cnp.NPY_FLOAT32, 0)
        for part in prange(n_parts, nogil=True, num_threads=n_threads):
            sweep_part(
                &self.model, share_start(n_rows, part, n_parts),
                share_start(n_rows, part + 1, n_parts), moved, changes, cells, sums + part * size,
            )
        self.moved = None
        return 0

    def flush(self):
        """Bring the predictions up to date."""
        if self.moved is not None:
            self.sweep(NULL, NULL, 0, N_PARTS)

    def step_coded(self, cells, weights, hessians, double penalty):
        """Returns the term's degrees of freedom and the sum of its squared weights."""
        cdef int64_t i, n = weights.size, size = 2 * n + 16
        cdef int part, n_outputs = self.model.n_outputs
        cdef int64_t rows_needed = N_PARTS * max(ROWS_PER_PART // n_outputs, 2 * len(weights))
        cdef int n_parts = N_PARTS if self.model.n_rows >= rows_needed else 1
        totals_array, changes_array = np.zeros(n_parts * size), np.empty(n, np.float32)
        cdef double* sums = <double*>pointer(totals_array, cnp.NPY_FLOAT64, 0)
        cdef float* changes = <float*>pointer(changes_array, cnp.NPY_FLOAT32, 0)
        cdef float* cell_weights = <float*>pointer(weights, cnp.NPY_FLOAT32, n)
        cdef float* cell_hessians = <float*>pointer(hessians, cnp.NPY_FLOAT32, n)
        cdef double[2] totals = [0, 0]
        cdef double step
        self.sweep(<int32_t*>pointer(cells, cnp.NPY_INT32, self.model.n_rows), sums, size, n_parts)
        for part in range(1, n_parts):
            for i in range(2 * n):
                sums[i] += sums[part * size + i]
        for i in range(n):
            if i < n_outputs:
                step, cell_hessians[i] = 0, 1e30
            else:
                step = newton(
                    &self.model, sums[2 * i], sums[2 * i + 1], cell_weights + i, penalty, totals
                )
                cell_hessians[i] = <float>sums[2 * i + 1]
            changes[i] = change_of(&self.model, step)
        self.moved, self.changes = cells, changes_array
        return totals[0], totals[1]

    def step_listed(
        self, const int64_t[::1] starts, const int32_t[::1] rows, const float[::1] values,
        float[:, ::1] weights, float[:, ::1] hessians, double penalty,
    ):
        """Like `step_coded`, a cell at a time, as a row may be in several."""
        cdef const Model* model = &self.model
        cdef double[::1] steps = np.empty(model.n_outputs)
        cdef float[::1] changes = np.empty(model.n_outputs, np.float32)
        cdef double[2] totals = [0, 0]
        cdef double gradient, hessian, value
        cdef int64_t cell, at, visits = 0
        cdef int k
        cdef Derivatives found
        self.flush()
        with nogil:
            for cell in range(weights.shape[0]):
                for k in range(model.n_outputs):
                    allow_interrupt(&visits, 1 + starts[cell + 1] - starts[cell])
                    gradient = hessian = 0
                    for at in range(starts[cell], starts[cell + 1]):
                        found = derivatives_of(model, rows[at], k)
                        value = model.weights[rows[at]] * values[at]
                        gradient += value * found.gradient
                        hessian += value * values[at] * found.hessian
                    steps[k] = newton(
                        model, gradient, hessian, &weights[cell, k], penalty, totals
                    )
                    hessians[cell, k] = <float>hessian
                for at in range(starts[cell], starts[cell + 1]):
                    allow_interrupt(&visits, model.n_outputs)
                    if at == starts[cell] or values[at] != values[at - 1]:
                        for k in range(model.n_outputs):
                            changes[k] = change_of(model, steps[k] * values[at])
                    move(model, rows[at], &changes[0])
        return totals[0], totals[1]

    def derivatives(self, float[:, :, ::1] out, int64_t first, int64_t last):
        """These rows' gradients and Hessians by output, for a weight of 1."""
        cdef int64_t row
        cdef int k
        cdef Derivatives found
        self.flush()
        cdef int n_threads = self.thread_count()
        for row in prange(first, last, nogil=True, num_threads=n_threads):
            for k in range(self.model.n_outputs):
                found = derivatives_of(&self.model, row, k)
                out[row, k, 0], out[row, k, 1] = found.gradient, found.hessian

    def add_leverage(
        self, const int32_t[::1] cells, const float[:, ::1] hessians, float penalty,
        const float[:, ::1] row_hessians, float[:, ::1] leverage,
    ):
        """Add a coded term's share of each row, whose Hessian is `row_hessians`."""
        cdef int64_t row
        cdef int k, n_threads = self.thread_count()
        for row in prange(self.model.n_rows, nogil=True, num_threads=n_threads):
            for k in range(row_hessians.shape[1]):
                leverage[row, k] += share_of(row_hessians[row, k], hessians[cells[row], k], penalty)

    def add_listed_leverage(
        self, const int64_t[::1] starts, const int32_t[::1] rows, const float[::1] values,
        const float[:, ::1] hessians, float penalty, const float[:, ::1] row_hessians,
        float[:, ::1] leverage,
    ):
        """Like `add_leverage`, for a listed term."""
        cdef int64_t cell, at, visits = 0
        cdef int k
        cdef float hessian
        with nogil:
            for cell in range(hessians.shape[0]):
                for at in range(starts[cell], starts[cell + 1]):
                    allow_interrupt(&visits, hessians.shape[1])
                    for k in range(hessians.shape[1]):
                        hessian = row_hessians[rows[at], k] * values[at] * values[at]
                        leverage[rows[at], k] += share_of(hessian, hessians[cell, k], penalty)
