"""Backfitting (Hastie and Tibshirani, 1990) on the loss's quadratic approximation.

A term's cells share no rows, so its Hessian is diagonal. With G and H the sums over a cell's rows
and λ the term's L2 penalty, the cell's weight w moves by

    -(G + λ w) / (H + λ),

and has H / (H + λ) effective degrees of freedom. A step is applied during the pass that the next
step needs anyway.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

import numpy as np

from skdisc._core import contention

from skdisc._core.arrays cimport pointer
from skdisc._core.clock cimport wall_time
from skdisc._core.interrupts cimport Pulse, interrupted, raise_pending
from skdisc._newton.passes cimport Coded, Pass, Values, coded_of, part_size, pass_rows
from skdisc._newton.quadratic cimport quadratic_of, row_derivatives

cnp.import_array()


cdef struct Totals:
    double effective_dof, squared_norm


@cython.final
cdef class Backfit:
    """A coded term gives each row's cell, from 1, or 0 for none. A listed one is a CSC matrix.

    A term's `weights` (float64) and `hessians` (float32) are cells x outputs. With many classes
    the quadratic approximation has idle ones after the `n_outputs` real ones, up to a multiple of
    8.
    """

    cdef Pass rows
    cdef Coded stepped
    cdef int n_outputs
    cdef double relaxation, longest_step, asked_at, stall
    cdef object thread_count, held, stepped_codes, sums, steps, intercept
    # The mean square of the steps since it was reset, which says how stale the quadratic
    # approximation is.
    cdef public double drift

    def __init__(
        self, quadratic, changes, intercept, double relaxation, double longest_step, thread_count,
        int simd,
    ):
        self.rows.at, self.rows.simd = quadratic_of(quadratic, changes), simd
        self.n_outputs, self.intercept = len(intercept), intercept
        if self.rows.at.n_outputs != (1 if self.n_outputs == 1 else (self.n_outputs + 7) // 8 * 8):
            raise ValueError("The quadratic approximation does not suit the number of outputs.")
        self.held = quadratic, changes
        self.relaxation, self.longest_step = relaxation, longest_step
        self.thread_count, self.stall, self.asked_at = thread_count, contention.STALL, -1e300
        self.sums = self.steps = np.empty(0)

    cdef Coded block_of(self, codes, int64_t n_cells) except *:
        return coded_of(
            codes, n_cells, Values(NULL, NULL), self.rows.at.n_rows, self.rows.at.n_outputs
        )

    cdef int run(self, const Coded* block) except -1:
        """Apply the last step, and sum this block, if any."""
        cdef const Coded* stepped = NULL if self.stepped_codes is None else &self.stepped
        cdef int64_t size
        if block:
            size = (block.n_parts + 1) * part_size(block, self.rows.at.n_outputs)
            if size > len(self.sums):
                self.sums = np.empty(size)
                self.rows.sums = <double*>pointer(self.sums, cnp.NPY_FLOAT64, size)
        if wall_time() - self.asked_at >= self.stall:
            self.rows.n_threads = self.thread_count()
            self.asked_at = wall_time()
        if block or stepped:
            with nogil:
                pass_rows(&self.rows, stepped, block)
        self.stepped_codes = None
        return 0

    cdef int begin_step(self, codes, Coded block) except -1:
        cdef int64_t size = block.n_cells * self.rows.at.n_outputs
        if size > len(self.steps):
            self.steps = np.zeros(size)  # the idle classes' stay zero
            self.rows.cell_steps = <double*>pointer(self.steps, cnp.NPY_FLOAT64, size)
            self.rows.class_steps = <float*>self.rows.cell_steps if self.n_outputs > 1 else NULL
        self.stepped, self.stepped_codes = block, codes
        return 0

    cdef inline void set_step(self, int64_t cell, int k, double step) noexcept:
        if self.n_outputs == 1:
            self.rows.cell_steps[cell] = step
        else:  # subnormal numbers are very slow
            step = step if fabs(step) > 1e-12 else 0
            self.rows.class_steps[cell * self.rows.at.n_outputs + k] = <float>step

    cdef inline double newton(
        self, double gradient, double hessian, double* weight, double penalty, Totals* totals
    ) noexcept nogil:
        cdef double inverse = 1 / (hessian + penalty)
        cdef double step = -self.relaxation * (gradient + penalty * weight[0]) * inverse
        step = min(max(step, -self.longest_step), self.longest_step)
        weight[0] += step
        totals.effective_dof += hessian * inverse
        totals.squared_norm += weight[0] * weight[0]
        return step

    cdef Coded summed(self, codes, int64_t n_cells) except *:
        cdef Coded block = self.block_of(codes, n_cells)
        if not len(self.steps):
            self.begin_step(None, block)
        self.run(&block)
        return block

    def flush(self):
        """Bring the changes of the scores up to date."""
        self.run(NULL)

    def cell_sums(self, codes, int64_t n_cells):
        """Cells x outputs x (G, H), until the next call."""
        self.summed(codes, n_cells)
        cdef int64_t n = self.rows.at.n_outputs
        return self.sums[: 2 * n * n_cells].reshape(n_cells, n, 2)

    def add(self, codes, const double[:, ::1] steps):
        """Add to each row's scores the steps of its cell."""
        cdef int64_t cell
        cdef int k
        if steps.shape[1] != self.n_outputs:
            raise ValueError("The steps do not suit the number of outputs.")
        self.run(NULL)
        self.begin_step(codes, self.block_of(codes, steps.shape[0]))
        for cell in range(steps.shape[0]):
            for k in range(self.n_outputs):
                self.set_step(cell, k, steps[cell, k])

    def add_listed(
        self, const int64_t[::1] starts, const int32_t[::1] rows, const float[::1] values,
        const double[:, ::1] steps,
    ):
        """Like `add`, for a listed term."""
        cdef int64_t cell
        with nogil:
            for cell in range(steps.shape[0]):
                self.add_column(starts[cell], starts[cell + 1], rows, values, &steps[cell, 0])

    cdef inline double add_column(
        self, int64_t first, int64_t last, const int32_t[::1] rows, const float[::1] values,
        const double* steps,
    ) noexcept nogil:
        """Returns the sum of the squared changes."""
        cdef int64_t at, k, width = self.rows.at.n_outputs
        cdef double change, total = 0
        for at in range(first, last):
            for k in range(self.n_outputs):
                change = values[at] * steps[k]
                self.rows.at.changes[rows[at] * width + k] += <float>change
                total += change * change
        return total

    def step_coded(self, codes, cell_weights, cell_hessians, double penalty):
        """Returns the term's effective degrees of freedom and the sum of its squared weights.

        The intercept moves with it, as the two can trade any constant.
        """
        cdef int64_t cell, n_cells = len(cell_weights), n = self.n_outputs
        cdef int64_t width = 2 * self.rows.at.n_outputs
        cdef double* weights = <double*>pointer(cell_weights, cnp.NPY_FLOAT64, n_cells * n)
        cdef float* hessians = <float*>pointer(cell_hessians, cnp.NPY_FLOAT32, n_cells * n)
        cdef double* intercept = <double*>pointer(self.intercept, cnp.NPY_FLOAT64, n)
        cdef double gradient, hessian, share, shift, step, moved = 0, total = 1e-300
        cdef Totals totals = Totals(0, 0)
        cdef const double* sums
        cdef int k
        self.begin_step(codes, self.summed(codes, n_cells))
        for k in range(n):
            sums = self.rows.sums + 2 * k
            gradient, hessian = sums[0], sums[1] + 1e-3  # which holds a class that has no rows
            for cell in range(1, n_cells):
                share = penalty / (sums[cell * width + 1] + penalty)
                gradient += share * (
                    sums[cell * width] - sums[cell * width + 1] * weights[cell * n + k]
                )
                hessian += share * sums[cell * width + 1]
            shift = -gradient / hessian
            shift = min(max(shift, -self.longest_step), self.longest_step)
            intercept[k] += self.relaxation * shift
            self.set_step(0, k, self.relaxation * shift)
            for cell in range(1, n_cells):
                hessian = sums[cell * width + 1]
                hessians[cell * n + k] = <float>hessian
                step = self.relaxation * shift + self.newton(
                    sums[cell * width] + hessian * shift, hessian, weights + cell * n + k, penalty,
                    &totals,
                )
                self.set_step(cell, k, step)
                moved += (hessian + 1) * step * step
                total += hessian + 1
        self.drift += moved / total
        return totals.effective_dof, totals.squared_norm

    def step_listed(
        self, const int64_t[::1] starts, const int32_t[::1] rows, const float[::1] values,
        double[:, ::1] weights, float[:, ::1] hessians, double penalty,
    ):
        """Like `step_coded`, a cell at a time, as a row may be in several."""
        cdef int k, n = self.n_outputs, width = self.rows.at.n_outputs
        cdef double[:, ::1] scratch = np.empty((2, 2 * width))
        cdef double* pairs = &scratch[0, 0]
        cdef double* sums = &scratch[1, 0]
        cdef float* u = self.rows.at.changes
        cdef double value, moved = 0
        cdef int64_t cell, at
        cdef Totals totals = Totals(0, 0)
        cdef Pulse pulse = Pulse(0, False)
        self.run(NULL)
        with nogil:
            for cell in range(weights.shape[0]):
                if interrupted(&pulse, 5.0 * width * (1 + starts[cell + 1] - starts[cell])):
                    break
                memset(sums, 0, 2 * n * sizeof(double))
                for at in range(starts[cell], starts[cell + 1]):
                    row_derivatives(&self.rows.at, rows[at], u + <int64_t>rows[at] * width, pairs)
                    value = values[at]
                    for k in range(n):
                        sums[2 * k] += value * pairs[2 * k]
                        sums[2 * k + 1] += value * value * pairs[2 * k + 1]
                for k in range(n):
                    hessians[cell, k] = <float>sums[2 * k + 1]
                    pairs[k] = self.newton(
                        sums[2 * k], sums[2 * k + 1], &weights[cell, k], penalty, &totals
                    )
                moved += self.add_column(starts[cell], starts[cell + 1], rows, values, pairs)
        raise_pending()
        self.drift += moved / (self.rows.at.n_rows * n)
        return totals.effective_dof, totals.squared_norm

    def derivatives(self, const int64_t[::1] rows, float[:, :, ::1] out, const float[::1] scales):
        """Set the first of each pair in `out` to these rows' gradients, times their scales."""
        cdef int64_t i, k, width = self.rows.at.n_outputs
        cdef double[::1] pairs = np.empty(2 * width)
        self.run(NULL)
        with nogil:
            for i in range(rows.shape[0]):
                row_derivatives(
                    &self.rows.at, rows[i], self.rows.at.changes + rows[i] * width, &pairs[0]
                )
                for k in range(self.n_outputs):
                    out[i, k, 0] = scales[i] * <float>pairs[2 * k]
