"""Block Gauss-Seidel: each block of columns takes its exact Newton step in turn.

No row has two entries in a coded block, so one pass that sums the rows' gradients G and Hessians H
by column gives the step of all its weights. That pass also applies the previous block's step.

Every step is solved together with the intercept's. A one-hot field and the intercept can trade any
constant, and one at a time they would take thousands of sweeps to share it out.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

import numpy as np

from skdisc._core import contention

from skdisc._core.arrays cimport pointer
from skdisc._core.clock cimport wall_time
from skdisc._core.interrupts cimport Pulse, interrupted, raise_pending
from skdisc._core.machine cimport prefetch
from skdisc._newton.passes cimport (
    MARGIN,
    MAX_PARTS,
    Coded,
    Pass,
    Values,
    coded_of,
    is_valued,
    part_size,
    pass_rows,
    value_of,
)
from skdisc._newton.quadratic cimport (
    Quadratic,
    Penalty,
    quadratic_of,
    penalty_of,
    row_derivatives,
    weight_step,
)

cnp.import_array()


cdef struct Sweep:
    Pass rows
    Penalty penalty
    bint has_intercept
    double damping  # multiplies each Hessian
    double relaxation  # the share of each step that is taken
    const double* scales
    const double* centres
    double* weights  # positions x outputs, then the intercepts
    double* intercept
    double* diagonal  # of the loss's Hessian, shaped like the weights
    Pulse pulse


cdef Values values_of(array, int64_t size) except *:
    if array is None:
        return Values(NULL, NULL)
    if array.itemsize == 4:
        return Values(<float*>pointer(array, cnp.NPY_FLOAT32, size), NULL)
    return Values(NULL, <double*>pointer(array, cnp.NPY_FLOAT64, size))


cdef struct Slope:  # of the objective in the intercept's step, once the cells have followed it
    double gradient, hessian


cdef Slope follow_intercept(
    const Sweep* sweep, const Coded* block, int output, double shift
) noexcept nogil:
    """Set each cell's step, given that the intercept moves by `shift`."""
    cdef int64_t cell, position, at, n = sweep.rows.at.n_outputs
    cdef double gradient, hessian, l2, step, scale = 1, damping = sweep.damping
    cdef const double* sums = sweep.rows.sums + 2 * output
    cdef bint bounded = sweep.penalty.l1 or sweep.penalty.positive
    cdef Slope slope = Slope(sums[0] + damping * sums[1] * shift, damping * sums[1])
    for cell in range(1, block.n_cells):
        position = block.start + cell - 1
        at = position * n + output
        if not is_valued(block.values):
            scale = sweep.scales[position]
        hessian = damping * sums[2 * n * cell + 1]
        gradient = sums[2 * n * cell] + hessian * shift
        step = weight_step(
            &sweep.penalty, position, at, sweep.weights[at], scale * gradient,
            scale * scale * hessian,
        )
        sweep.rows.cell_steps[cell * n + output], l2 = step, sweep.penalty.l2[position]
        slope.gradient += gradient + hessian * scale * step
        if not bounded or sweep.weights[at] + step != 0:
            hessian *= l2 / (scale * scale * hessian + l2 + 1e-300)
        slope.hessian += hessian
    return slope


cdef double solve_intercept(const Sweep* sweep, const Coded* block, int output) noexcept nogil:
    """The intercept's step. Its objective is convex, and without L1 or a bound quadratic."""
    cdef int64_t cell, n = sweep.rows.at.n_outputs
    cdef double total = 1e-300, shift = 0, safe = 0, beyond = INFINITY
    for cell in range(block.n_cells):
        total += sweep.rows.sums[2 * (n * cell + output) + 1]
    cdef Slope slope = follow_intercept(sweep, block, output, 0)
    if not (sweep.penalty.l1 or sweep.penalty.positive):
        return -slope.gradient / (slope.hessian + 1e-9 * total)
    cdef double first = slope.gradient, side = -1 if slope.gradient > 0 else 1
    for _ in range(12):  # Newton's method, within a bracket
        total /= 8  # bounds a step where every weight is free to follow
        shift -= side * slope.gradient / max(slope.hessian, total)
        if not safe < shift < beyond:
            shift = (safe + beyond) / 2 if beyond < INFINITY else safe
        slope = follow_intercept(sweep, block, output, side * shift)
        if fabs(slope.gradient) <= 1e-3 * fabs(first):
            return side * shift
        if side * slope.gradient < 0:
            safe = shift
        else:
            beyond = shift
    return side * safe


cdef void step_coded(const Sweep* sweep, const Coded* block) noexcept nogil:
    cdef int64_t cell, at, n = sweep.rows.at.n_outputs
    cdef double step, shift = 0, scale = 1
    cdef int output
    for output in range(n):
        if sweep.has_intercept and not is_valued(block.values):
            shift = solve_intercept(sweep, block, output)
        follow_intercept(sweep, block, output, shift)
        shift *= sweep.relaxation
        sweep.intercept[output] += shift
        sweep.rows.cell_steps[output] = shift
        for cell in range(1, block.n_cells):
            if not is_valued(block.values):
                scale = sweep.scales[block.start + cell - 1]
            at = (block.start + cell - 1) * n + output
            step = sweep.relaxation * sweep.rows.cell_steps[cell * n + output]
            sweep.weights[at] += step
            sweep.diagonal[at] = scale * scale * sweep.rows.sums[2 * (n * cell + output) + 1]
            sweep.rows.cell_steps[cell * n + output] = shift + scale * step


cdef struct Listed:
    int64_t start, n_columns
    const int64_t* starts
    const int32_t* rows
    Values values


cdef inline double listed_value(
    const Sweep* sweep, const Listed* block, int64_t position, int64_t at
) noexcept nogil:
    cdef double value = value_of(block.values, at) if is_valued(block.values) else (
        sweep.scales[position]
    )
    return value - sweep.centres[position]


cdef inline void add_column(
    const Sweep* sweep, const Listed* block, int64_t column, const double* steps
) noexcept nogil:
    cdef int64_t at, k, n = sweep.rows.at.n_outputs
    cdef double value
    for at in range(block.starts[column], block.starts[column + 1]):
        value = listed_value(sweep, block, block.start + column, at)
        for k in range(n):
            sweep.rows.at.changes[block.rows[at] * n + k] += <float>(value * steps[k])


cdef void step_single(Sweep* sweep, Listed block, bint backward) noexcept nogil:
    """Listed columns with one output. Each steps along itself less its mean, which leaves the
    intercept at its best; what that adds to every score is kept in `shift` until the end."""
    cdef Quadratic at = sweep.rows.at
    cdef int64_t i, k, row, column, position, n_entries = block.starts[block.n_columns]
    cdef double gradient = 0, hessian, moment, value, step, total = 1e-300, shift = 0
    for row in range(at.n_rows if sweep.has_intercept else 0):
        gradient += at.gradients[row] + at.hessians[row] * at.changes[row]
        total += at.hessians[row]
    shift = -gradient / total
    for i in range(block.n_columns):
        column = block.n_columns - 1 - i if backward else i
        position, gradient, hessian, moment = block.start + column, 0, 0, 0
        if interrupted(&sweep.pulse, 5 * (block.starts[column + 1] - block.starts[column])):
            return
        for k in range(block.starts[column], block.starts[column + 1]):
            row = block.rows[min(k + 16, n_entries - 1)]
            prefetch(at.gradients + row)
            prefetch(at.hessians + row)
            prefetch(at.changes + row)
            row, value = block.rows[k], listed_value(sweep, &block, position, k)
            gradient += value * (at.gradients[row] + at.hessians[row] * at.changes[row])
            moment += value * at.hessians[row]
            hessian += value * value * at.hessians[row]
        gradient += moment * shift
        value = moment / total if sweep.has_intercept else 0
        hessian = max(hessian - moment * value, 1e-9 * hessian)
        step = sweep.relaxation * weight_step(
            &sweep.penalty, position, position, sweep.weights[position], gradient,
            sweep.damping * hessian,
        )
        sweep.weights[position] += step
        sweep.diagonal[position] = hessian
        shift -= value * step
        if step:
            add_column(sweep, &block, column, &step)
    sweep.intercept[0] += shift
    for row in range(at.n_rows):
        at.changes[row] += <float>shift


cdef void step_classes(Sweep* sweep, Listed block, bint backward, double* scratch) noexcept nogil:
    """As `step_single`. Here a step moves the intercepts' gradients, which `totals` follows."""
    cdef Quadratic at = sweep.rows.at
    cdef int64_t i, j, k, entry, row, column, position, n = at.n_outputs
    cdef double* totals = scratch
    cdef double* shifts = scratch + n
    cdef double* steps = scratch + 2 * n
    cdef double* sums = scratch + 3 * n  # of each class: gradient, Hessian and moment
    cdef float* u = <float*>(scratch + 6 * n)
    cdef double* curvature = scratch + 7 * n  # the intercepts' whole Hessian
    cdef double* pairs = sweep.rows.pairs
    cdef double value, mean, weight
    cdef const float* p
    cdef bint centring
    memset(scratch, 0, (7 + n) * n * sizeof(double))
    for row in range(at.n_rows if sweep.has_intercept else 0):
        if interrupted(&sweep.pulse, n * n):
            return
        row_derivatives(&at, row, at.changes + row * n, pairs)
        p, weight = at.hessians + row * n, at.weights[row] if at.weights else 1
        for k in range(n):
            totals[k] += pairs[2 * k]
            curvature[k * n + k] += pairs[2 * k + 1] + weight * p[k] * p[k]
            for j in range(n):
                curvature[k * n + j] -= weight * p[k] * p[j]
    for i in range(block.n_columns + sweep.has_intercept):
        column = block.n_columns - 1 - i if backward else i
        if i == block.n_columns:  # the intercepts themselves
            for k in range(n):
                shifts[k] -= sweep.relaxation * totals[k] / (
                    sweep.damping * curvature[k * n + k] + 1e-300
                )
            break
        position = block.start + column
        if interrupted(&sweep.pulse, 5 * n * (block.starts[column + 1] - block.starts[column])):
            return
        centring = sweep.has_intercept and block.starts[column + 1] - block.starts[column] >= n
        memset(sums, 0, 3 * n * sizeof(double))
        for entry in range(block.starts[column], block.starts[column + 1]):
            row, value = block.rows[entry], listed_value(sweep, &block, position, entry)
            for k in range(n):
                u[k] = at.changes[row * n + k] + <float>shifts[k]
            row_derivatives(&at, row, u, pairs)
            for k in range(n):
                sums[k] += value * pairs[2 * k]
                sums[n + k] += value * value * pairs[2 * k + 1]
                sums[2 * n + k] += value * pairs[2 * k + 1]
        for k in range(n):
            j = position * n + k
            mean = sums[2 * n + k] / (curvature[k * n + k] + 1e-300) if centring else 0
            sweep.diagonal[j] = max(sums[n + k] - mean * sums[2 * n + k], 1e-9 * sums[n + k])
            steps[k] = sweep.relaxation * weight_step(
                &sweep.penalty, position, j, sweep.weights[j], sums[k] - mean * totals[k],
                sweep.damping * sweep.diagonal[j],
            )
            sweep.weights[j] += steps[k]
            u[k], sums[k] = <float>steps[k], -mean * steps[k]
            shifts[k] += sums[k]
        add_column(sweep, &block, column, steps)
        for k in range(n if centring else 0):
            for j in range(n):
                totals[j] += curvature[k * n + j] * sums[k]
        for entry in range(block.starts[column], block.starts[column + 1]):
            row, value = block.rows[entry], listed_value(sweep, &block, position, entry)
            p, value = at.hessians + row * n, value * (at.weights[row] if at.weights else 1)
            mean = 0
            for k in range(n):
                mean += p[k] * steps[k]
            for k in range(n):
                totals[k] += value * p[k] * (steps[k] - mean)
    for k in range(n):
        sweep.intercept[k] += shifts[k]
    for row in range(at.n_rows):
        for k in range(n):
            at.changes[row * n + k] += <float>shifts[k]


@cython.final
cdef class Sweeper:
    """The coded and listed blocks of a `Design`, with the scratch that they need."""

    cdef Sweep sweep
    cdef Coded* coded
    cdef Listed listed
    cdef int64_t n_coded, n_positions
    cdef double* scratch
    cdef double relaxation, stall
    cdef object thread_count
    cdef list held
    cdef readonly object diagonal

    def __init__(self, design, int n_outputs, bint has_intercept, double relaxation):
        cdef int64_t n_rows = design.X.shape[0], max_sums = 0, max_cells = 0
        cdef Coded* block
        self.held, self.n_coded, self.n_positions = [design], len(design.coded), len(design.columns)
        self.relaxation = relaxation
        self.coded = block = <Coded*>self.zeros(self.n_coded * sizeof(Coded) // 8)
        for coded in design.coded:
            block[0] = coded_of(
                coded.codes, coded.stop - coded.start + 1, values_of(coded.values, n_rows), n_rows,
                n_outputs,
            )
            block.start = coded.start
            max_sums = max(max_sums, block.n_parts * part_size(block, n_outputs))
            max_cells = max(max_cells, block.n_cells)
            block += 1
        listed = design.listed
        self.listed = Listed(
            listed.start, len(listed.starts) - 1,
            <int64_t*>pointer(listed.starts, cnp.NPY_INT64, 1),
            <int32_t*>pointer(listed.rows, cnp.NPY_INT32, listed.starts[len(listed.starts) - 1]),
            values_of(listed.values, len(listed.rows)),
        )
        self.diagonal = np.zeros((self.n_positions, n_outputs))
        self.sweep.diagonal = <double*>pointer(self.diagonal, cnp.NPY_FLOAT64, 0)
        self.sweep.has_intercept, self.sweep.rows.at.n_outputs = has_intercept, n_outputs
        self.sweep.scales = <double*>pointer(design.scales, cnp.NPY_FLOAT64, self.n_positions)
        self.sweep.centres = <double*>pointer(design.centres, cnp.NPY_FLOAT64, self.n_positions)
        self.sweep.rows.sums = self.zeros(max_sums)
        self.sweep.rows.cell_steps = self.zeros(max_cells * n_outputs)
        self.sweep.rows.pairs = self.zeros(MAX_PARTS * (2 * n_outputs + MARGIN))
        self.scratch = self.zeros(<int64_t>n_outputs * (7 + n_outputs) if listed.rows.size else 0)

    cdef double* zeros(self, int64_t size) except NULL:
        self.held.append(np.zeros(size + 1))
        return <double*>pointer(self.held[len(self.held) - 1], cnp.NPY_FLOAT64, 0)

    cdef int begin(self, quadratic, weights, changes, thread_count) except -1:
        cdef int n = self.sweep.rows.at.n_outputs
        if not changes.shape == quadratic.gradients.shape == (self.held[0].X.shape[0], n):
            raise ValueError("The quadratic approximation does not suit the design.")
        self.sweep.rows.at = quadratic_of(quadratic, changes)
        self.sweep.rows.n_threads = thread_count()
        self.thread_count, self.stall = thread_count, contention.STALL
        self.sweep.weights = <double*>pointer(weights, cnp.NPY_FLOAT64, (self.n_positions + 1) * n)
        self.sweep.intercept = self.sweep.weights + self.n_positions * n
        self.sweep.pulse = Pulse(0, False)
        return 0

    cdef int paced_pass(self, const Coded* stepped, const Coded* block) except -1 nogil:
        """A call holds hundreds of passes, so after one that may have stalled it asks again."""
        cdef double start = wall_time()
        pass_rows(&self.sweep.rows, stepped, block)
        if self.sweep.rows.n_threads > 1 and wall_time() - start >= self.stall:
            with gil:
                self.sweep.rows.n_threads = self.thread_count()
        return 0

    cdef int step_blocks(self, int64_t first, int64_t n, int64_t stride) except -1 nogil:
        cdef const Coded* stepped = NULL
        cdef const Coded* block
        cdef int64_t i, turn = self.n_coded - 1
        for i in range(first, first + n):
            if interrupted(
                &self.sweep.pulse, 2.0 * self.sweep.rows.at.n_rows * self.sweep.rows.at.n_outputs
            ):
                return 0
            block = self.coded + (i if i <= turn else 2 * turn + stride - i)
            self.paced_pass(stepped, block)
            step_coded(&self.sweep, block)
            stepped = block
        if stepped:
            self.paced_pass(stepped, NULL)
        return 0

    def sweep_blocks(self, quadratic, penalty, weights, changes, thread_count, bint returns):
        """Step every block in order and, if it `returns`, in reverse; moves its arrays."""
        self.begin(quadratic, weights, changes, thread_count)
        self.sweep.penalty = penalty_of(penalty, self.n_positions, self.sweep.rows.at.n_outputs)
        # A share of a step would never reach zero, so with L1 or a bound a larger Hessian serves.
        self.sweep.damping, self.sweep.relaxation = 1, self.relaxation
        if not penalty.is_smooth:
            self.sweep.damping, self.sweep.relaxation = 1 / self.relaxation, 1
        elif not returns:  # one step leaves about as much as two shorter ones
            self.sweep.relaxation = 1 - (1 - self.relaxation) ** 1.5
        cdef int backward
        with nogil:
            if not self.listed.n_columns:
                self.step_blocks(0, self.n_coded + returns * max(self.n_coded - 1, 0), 0)
            else:
                self.step_blocks(0, self.n_coded, 1)
                for backward in range(1 + returns):
                    if self.sweep.rows.at.n_outputs == 1:
                        step_single(&self.sweep, self.listed, backward)
                    else:
                        step_classes(&self.sweep, self.listed, backward, self.scratch)
                self.step_blocks(self.n_coded, returns * self.n_coded, 1)
        raise_pending()

    def multiply(self, quadratic, weights, changes, thread_count):
        """Add these blocks times `weights` to `changes`."""
        self.begin(quadratic, weights, changes, thread_count)
        cdef Sweep* sweep = &self.sweep
        cdef const Coded* block
        cdef int64_t i, k, cell, n = sweep.rows.at.n_outputs
        cdef const double* steps
        cdef bint moves
        with nogil:
            for i in range(self.n_coded):
                block = self.coded + i
                memset(sweep.rows.cell_steps, 0, n * sizeof(double))
                for k in range(n, block.n_cells * n):
                    cell = block.start + k // n - 1
                    sweep.rows.cell_steps[k] = sweep.weights[(block.start - 1) * n + k] * (
                        1 if is_valued(block.values) else sweep.scales[cell]
                    )
                self.paced_pass(block, NULL)
                if interrupted(&sweep.pulse, <double>sweep.rows.at.n_rows * n):
                    break
            for i in range(self.listed.n_columns):
                steps, moves = sweep.weights + (self.listed.start + i) * n, False
                for k in range(n):
                    moves |= steps[k] != 0
                if moves and not interrupted(
                    &sweep.pulse, 2 * n * (self.listed.starts[i + 1] - self.listed.starts[i])
                ):
                    add_column(sweep, &self.listed, i, steps)
        raise_pending()
