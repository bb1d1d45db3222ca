"""A stretch of stochastic gradient steps for a linear model, on one thread or several.

Threads share the weights without locks. They would spend their time fighting over the cache lines
of the common columns, so each takes a private copy of those, or of all of a small model, and the
copies are merged at the end.
"""

cimport numpy as cnp
from cython.parallel cimport parallel, prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t, intptr_t
from libc.string cimport memcpy

import numpy as np

from skdisc._core.arrays cimport Csr, column_at, has_type, pointer, row_start, value_at
from skdisc._training.examples cimport (
    Examples,
    examples_of,
    fetch_row,
    optional,
    target_of,
    weight_of,
)
from skdisc._training.row_losses cimport Loss, loss_and_gradient, loss_of
from skdisc._core.machine cimport prefetch, share_start, thread_number
from skdisc._training.updates cimport (
    ADAGRAD,
    ADAM,
    AVERAGE,
    MOMENTUM,
    SGD,
    SHARE,
    SQUARES,
    WEIGHT,
    Rule,
    real,
    rule_of,
    sgd_slowdown,
    update,
)

cnp.import_array()


cdef extern from "skdisc/_linear/adagrad.h" nogil:
    const bint HAS_VECTORS "SKDISC_X86"
    ctypedef struct AdagradStep "skdisc_adagrad_step":
        float floor, inverse_step, strength, averaging
    void prefetch_to_write "skdisc_prefetch_to_write" (const void* address)
    void adagrad_row "skdisc_adagrad_row" (
        float** slots, int64_t offset, int64_t n, const float* values, const float* scales,
        float gradient, AdagradStep step,
    )


cdef enum:
    RING = 4  # rows whose weights are located: the current one, and those being prefetched
    LANES = 8
    MARGIN = 16  # doubles, which keep threads off each other's cache lines


cdef struct Model:
    int n_outputs
    int64_t stride  # slots per column
    double* intercept  # NULL if it is not fitted
    const double* alphas  # NULL if all columns have the same
    const double* priors  # NULL for zeros
    double strength
    double weight_scale
    double n_steps
    bint vectors
    int n_threads
    const int64_t* common  # column c is private if it is at c & mask; NULL for all or none
    int64_t mask
    int64_t n_copied


cdef struct Worker:
    int64_t room  # for a row's entries, padded
    void** ring  # RING rows of pointers to slots
    void* values  # the current row's, centred
    void* scales
    double* scores
    double* totals  # of the loss and of the weight
    double* intercept
    void* common


cdef inline void locate_row(
    real* slots, const real* scaling, const Model* model, const Worker* worker, const Csr* X,
    int64_t row, real** out,
) noexcept nogil:
    """Find a row's slots, and start to load them."""
    cdef int64_t start = row_start(X, row), n = row_start(X, row + 1) - start
    cdef int64_t k, column, stride = model.stride, mask = model.mask
    cdef const int64_t* common = model.common
    cdef int64_t shift, to_copy = <intptr_t>worker.common - <intptr_t>slots
    if common:
        for k in range(n):
            column = column_at(X, start + k)
            # Chosen by a mask, as a branch here would be mispredicted.
            shift = to_copy - (column & ~mask) * stride * <int64_t>sizeof(real)
            shift &= -<int64_t>(common[column & mask] == column)
            out[k] = <real*>(<intptr_t>(slots + column * stride) + shift)
            prefetch_to_write(out[k])
    else:
        for k in range(n):
            out[k] = slots + column_at(X, start + k) * stride
            prefetch(out[k])
    for k in range(n if scaling else 0):
        prefetch(scaling + 2 * column_at(X, start + k))
    for k in range(LANES - 1 if n else 0):
        out[n + k] = out[n - 1]


cdef inline void scale_row(
    const real* scaling, const Csr* X, int64_t start, int64_t n, real* values, real* scales
) noexcept nogil:
    cdef int64_t k
    cdef const real* own
    for k in range(n):
        own = scaling + 2 * column_at(X, start + k)
        scales[k], values[k] = own[0], <real>(value_at(X, start + k) - own[1])
    for k in range(LANES - 1 if n else 0):
        scales[n + k], values[n + k] = scales[n - 1], values[n - 1]


cdef inline double score_row(real** own, int64_t at, const real* values, int64_t n) noexcept nogil:
    cdef real a = 0, b = 0, c = 0, d = 0
    cdef int64_t k = 0
    if values:
        while k + 4 <= n:
            a, b = a + values[k] * own[k][at], b + values[k + 1] * own[k + 1][at]
            c, d = c + values[k + 2] * own[k + 2][at], d + values[k + 3] * own[k + 3][at]
            k += 4
    else:
        while k + 4 <= n:
            a, b, c, d = a + own[k][at], b + own[k + 1][at], c + own[k + 2][at], d + own[k + 3][at]
            k += 4
    while k < n:
        a += values[k] * own[k][at] if values else own[k][at]
        k += 1
    return (a + b) + (c + d)


cdef inline void update_row(
    real** own, const real* values, const real* scales, const Model* model, const Csr* X,
    int64_t start, int64_t n, Rule rule, const double* gradients,
) noexcept nogil:
    cdef int64_t k
    cdef int output
    cdef real value = 1, scale = 1, strength = <real>model.strength, prior = 0
    for k in range(n):
        if values:
            value, scale = values[k], scales[k]
        if model.alphas:
            strength = <real>(model.strength * model.alphas[column_at(X, start + k)])
        for output in range(model.n_outputs):
            if model.priors:
                prior = <real>model.priors[output * X.n_cols + column_at(X, start + k)]
            update(
                own[k] + output * rule.n_slots, &rule, <real>gradients[output] * value, scale,
                strength, prior,
            )


cdef void run(
    real* slots, const real* scaling, Model model, Worker worker, Examples data, Loss loss,
    Rule rule, int64_t first, int64_t last,
) noexcept nogil:
    cdef bint vectors = (
        model.vectors and sizeof(real) == sizeof(float) and rule.optimizer == ADAGRAD
        and not (rule.bounded or model.alphas or model.priors)
    )
    cdef AdagradStep step = AdagradStep(
        <float>rule.floor, <float>rule.inverse_step, <float>model.strength, <float>rule.averaging
    )
    cdef Rule free = rule
    cdef double weight, first_inverse_step = rule.inverse_step, total = 0, total_weight = 0
    cdef double* scores = worker.scores
    cdef real* values = <real*>worker.values if scaling else NULL
    cdef real* scales = <real*>worker.scales
    cdef real** own
    cdef int64_t position, row, start, n, located = first
    cdef int output, n_outputs = model.n_outputs
    free.bounded = False
    for position in range(first, last):
        row = fetch_row(&data, position)
        while located < min(position + RING, last):
            own = <real**>worker.ring + (located & (RING - 1)) * worker.room
            locate_row(slots, scaling, &model, &worker, &data.X, data.order[located], own)
            located += 1
        own = <real**>worker.ring + (position & (RING - 1)) * worker.room
        start = row_start(&data.X, row)
        n = row_start(&data.X, row + 1) - start
        if scaling:
            scale_row(scaling, &data.X, start, n, values, scales)
        for output in range(n_outputs):
            scores[output] = data.offsets[row * n_outputs + output] if data.offsets else 0
            if worker.intercept:
                scores[output] += worker.intercept[output * rule.n_slots + <int>WEIGHT]
            scores[output] += score_row(own, output * rule.n_slots + <int>WEIGHT, values, n)

        weight = weight_of(&data, row) * model.weight_scale
        total += weight * loss_and_gradient(&loss, scores, target_of(&data, row))
        total_weight += weight
        for output in range(n_outputs):
            scores[output] *= weight

        if rule.optimizer == SGD:
            rule.inverse_step = first_inverse_step * sgd_slowdown(model.n_steps)
            free.inverse_step = rule.inverse_step
            model.n_steps += model.n_threads
        for output in range(n_outputs if worker.intercept else 0):
            update[double](worker.intercept + output * rule.n_slots, &free, scores[output], 1, 0, 0)
        for output in range(n_outputs if vectors else 0):
            adagrad_row(
                <float**>own, 4 * output, n, <float*>values, <float*>scales, <float>scores[output],
                step,
            )
        if not vectors:
            update_row(own, values, scales, &model, &data.X, start, n, rule, scores)
    worker.totals[0] += total
    worker.totals[1] += total_weight


cdef inline void merge(
    real* shared, const real* copies, int64_t gap, int n_threads, const Rule* rule, double n_rows,
    double rate,
) noexcept nogil:
    """Merge the threads' copies of one weight's slots, `gap` items apart.

    The steps of a weight that was seldom visited add up. One that was visited often has gone
    most of the way in every thread, so its steps are averaged. `n_rows` is the share of a pass
    that a thread has made, and `rate` the learning rate.
    """
    # The share of a pass in which a weight gets about halfway: one visit for plain SGD, and for
    # the others more as their steps shrink.
    cdef double change, saturation = shared[<int>SHARE]
    if rule.optimizer != SGD:
        saturation = sqrt(rule.passes * saturation) / rate / (16 if rule.optimizer == ADAM else 2)
    cdef double of_steps = (n_rows + saturation) / (n_threads * n_rows + saturation)
    cdef double of_averages = 1 / (1 + (n_threads - 1) * min(1.0, n_rows * rule.averaging))
    # Weights that always fire together overshoot as one, however far each is from its own end.
    # Two threads cannot more than double a step, which is still stable.
    if n_threads > 2:
        of_steps = min(of_steps, 1.5 / (n_threads * min(1.0, n_rows / shared[<int>SHARE])))
    cdef int slot, thread
    cdef bint all_zero
    for slot in range(rule.n_slots):
        if slot == SHARE:
            continue
        change, all_zero = 0, True
        for thread in range(n_threads):
            change += copies[thread * gap + slot] - shared[slot]
            all_zero &= copies[thread * gap + slot] == 0
        if rule.bounded and n_threads > 2:  # many jumps to zero must not add up
            change /= n_threads
        elif slot == WEIGHT:
            change *= of_steps
        elif slot == AVERAGE:
            change *= of_averages
        elif rule.optimizer == ADAM and (slot == SQUARES or slot == MOMENTUM):
            change /= n_threads
        shared[slot] = 0 if all_zero else <real>(shared[slot] + change)
        if rule.positive and slot <= WEIGHT and shared[slot] < 0:
            shared[slot] = 0


cdef Worker worker_at(
    const Model* model, double* scratch, int64_t room, void* copy
) noexcept nogil:
    cdef Worker worker
    worker.room, worker.totals, worker.intercept = room, scratch, model.intercept
    worker.scores = scratch + 2 + model.stride
    worker.values = worker.scores + model.n_outputs
    worker.scales = <double*>worker.values + room
    worker.ring = <void**>(<double*>worker.scales + room)
    worker.common = copy
    if copy and model.intercept:
        worker.intercept = scratch + 2
    return worker


cdef void copy_common(
    const real* slots, real* copy, const Model* model, double* intercept
) noexcept nogil:
    cdef int64_t i, stride = model.stride
    if not model.common:
        memcpy(copy, slots, model.n_copied * stride * sizeof(real))
    for i in range(model.n_copied if model.common else 0):
        if model.common[i] >= 0:
            memcpy(copy + i * stride, slots + model.common[i] * stride, stride * sizeof(real))
    if model.intercept:
        memcpy(intercept, model.intercept, stride * sizeof(double))


cdef void run_stretch(
    real* slots, const real* scaling, real* copies, Model model, Examples data, Loss loss,
    Rule rule, int64_t first, int64_t n, double share, double rate, double* scratch, int64_t size,
    int64_t room,
) noexcept nogil:
    cdef int thread, output, n_threads = model.n_threads
    cdef int64_t i, at, column, gap = model.n_copied * model.stride, n_pieces = 32 * n_threads
    if n_threads == 1:
        run(
            slots, scaling, model, worker_at(&model, scratch, room, NULL), data, loss, rule,
            first, first + n,
        )
        return
    with parallel(num_threads=n_threads):
        for thread in prange(n_threads, schedule="static"):
            copy_common(slots, copies + thread * gap, &model, scratch + thread * size + 2)
        # Small pieces, handed out on demand, so that no thread waits for a slower one.
        for i in prange(n_pieces, schedule="dynamic"):
            thread = thread_number()
            run(
                slots if model.common else copies + thread * gap, scaling, model,
                worker_at(&model, scratch + thread * size, room, copies + thread * gap), data,
                loss, rule, first + share_start(n, i, n_pieces),
                first + share_start(n, i + 1, n_pieces),
            )
        for i in prange(model.n_copied, schedule="static"):
            column = model.common[i] if model.common else i
            for output in range(model.n_outputs if column >= 0 else 0):
                at = output * rule.n_slots
                merge(
                    slots + column * model.stride + at, copies + i * model.stride + at, gap,
                    n_threads, &rule, share, rate,
                )
    rule.positive = False
    for output in range(model.n_outputs if model.intercept else 0):
        at = output * rule.n_slots
        merge[double](model.intercept + at, scratch + 2 + at, size, n_threads, &rule, share, rate)


def train(
    batch, int64_t position, int64_t n, int64_t longest, loss, rule, slots, intercept, scaling,
    alphas, priors, double strength, double weight_scale, double n_steps, int instruction_set,
    common, copies, double share, double learning_rate,
):
    """Step through n of the batch's rows from `position`; none has more than `longest` entries.

    `scaling` holds each column's scale and centre, or is None if all values are 1. A column's
    penalty is `strength` times its entry in `alphas`, if given. For several threads, `common` is
    the table of private columns (-1 for none) or None if all are private, `copies` has their
    slots per thread, and `share` is the part of a pass that each thread makes.
    Returns the weighted sum of the losses and the sum of the weights.
    """
    cdef Loss c_loss = loss_of(loss)
    cdef Rule c_rule = rule_of(rule)
    cdef Examples data = examples_of(batch, c_loss.n_outputs)
    cdef int64_t width = data.X.n_cols
    cdef Model model
    model.n_outputs = c_loss.n_outputs
    model.stride = <int64_t>model.n_outputs * c_rule.n_slots
    model.intercept = <double*>optional(intercept, model.stride)
    model.alphas = optional(alphas, width)
    model.priors = optional(priors, width * model.n_outputs)
    model.strength, model.weight_scale, model.n_steps = strength, weight_scale, n_steps
    model.vectors = HAS_VECTORS and instruction_set > 0
    model.n_threads, model.common, model.mask = 1, NULL, 0

    cdef bint is_float64 = has_type(<cnp.ndarray?>slots, cnp.NPY_FLOAT64)
    cdef int real_type = cnp.NPY_FLOAT64 if is_float64 else cnp.NPY_FLOAT32
    cdef void* state = pointer(slots, real_type, width * model.stride)
    cdef void* scales = NULL
    cdef void* private = NULL
    if scaling is not None or not data.binary:
        scales = pointer(scaling, real_type, 2 * width)
    if common is not None:
        model.common, model.mask = <int64_t*>pointer(common, cnp.NPY_INT64, 1), len(common) - 1
    if copies is not None:
        model.n_threads, model.n_copied = len(copies), width if common is None else len(common)
        private = pointer(copies, real_type, model.n_threads * model.n_copied * model.stride)
    cdef int64_t room = longest + LANES
    cdef int64_t size = 2 + model.stride + model.n_outputs + (RING + 2) * room + MARGIN
    scratch = np.zeros((model.n_threads, size))
    cdef double* memory = <double*>pointer(scratch, cnp.NPY_FLOAT64, size)
    with nogil:
        if is_float64:
            run_stretch(
                <double*>state, <double*>scales, <double*>private, model, data, c_loss, c_rule,
                position, n, share, learning_rate, memory, size, room,
            )
        else:
            run_stretch(
                <float*>state, <float*>scales, <float*>private, model, data, c_loss, c_rule,
                position, n, share, learning_rate, memory, size, room,
            )
    return scratch[:, :2].sum(axis=0).tolist()
