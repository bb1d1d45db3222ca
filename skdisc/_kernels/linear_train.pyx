"""A stretch of stochastic gradient steps for a linear model."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

import numpy as np

from skdisc._kernels.arrays cimport Rows, column_at, has_type, pointer, row_start, value_at
from skdisc._kernels.examples cimport (
    Examples,
    examples_of,
    fetch_row,
    optional,
    target_of,
    weight_of,
)
from skdisc._kernels.losses cimport Loss, loss_and_gradient, loss_of
from skdisc._kernels.machine cimport prefetch
from skdisc._kernels.optimizers cimport (
    ADAGRAD,
    SGD,
    WEIGHT,
    Rule,
    real,
    rule_of,
    sgd_slowdown,
    update,
)

cnp.import_array()


cdef extern from "adagrad.h" nogil:
    const bint HAS_VECTORS "SKDISC_X86"
    ctypedef struct AdagradStep "skdisc_adagrad_step":
        float floor, stiffness, strength, averaging
    void adagrad_four "skdisc_adagrad_four" (
        float** slots, const float* gradients, const float* scales, AdagradStep step
    )


cdef enum:
    ROWS_AHEAD = 3  # whose weights are prefetched
    ROW_COST = 16  # of a row's loss, counted in entries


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


cdef inline double score_ones(
    const float* slots, const Rows* X, int64_t row, int64_t later
) noexcept nogil:
    """`score_row` for the usual model: one output, four float32 slots, int32 indices, ones."""
    cdef const int32_t* columns = <int32_t*>X.indices
    cdef int64_t k, end = row_start(X, row + 1)
    cdef float even = 0, odd = 0
    for k in range(row_start(X, later), row_start(X, later + 1)):
        prefetch(slots + 4 * <int64_t>columns[k])
    k = row_start(X, row)
    while k + 1 < end:
        even += slots[4 * <int64_t>columns[k] + <int>WEIGHT]
        odd += slots[4 * <int64_t>columns[k + 1] + <int>WEIGHT]
        k += 2
    if k < end:
        even += slots[4 * <int64_t>columns[k] + <int>WEIGHT]
    return even + odd


cdef inline void update_plain(
    float* slots, const float* scaling, const Rows* X, int64_t row, AdagradStep step,
    double gradient,
) noexcept nogil:
    """`update_row` for AdaGrad with one output and one L2 strength, four entries at a time."""
    cdef const int32_t* columns = <int32_t*>X.indices
    cdef int64_t column, at, k = row_start(X, row), end = row_start(X, row + 1)
    cdef float* own[4]
    cdef float[4] gradients, scales
    cdef int lane
    if not scaling:
        for lane in range(4):
            scales[lane], gradients[lane] = 1, <float>gradient
        while k + 4 <= end:
            for lane in range(4):
                own[lane] = slots + 4 * <int64_t>columns[k + lane]
            adagrad_four(own, gradients, scales, step)
            k += 4
    while k < end:
        # Spare lanes repeat the last entry, and so store the same result again.
        for lane in range(4):
            at = min(k + lane, end - 1)
            column = columns[at]
            own[lane] = slots + 4 * column
            if scaling:
                scales[lane] = scaling[2 * column]
                gradients[lane] = <float>(gradient * (value_at(X, at) - scaling[2 * column + 1]))
            else:
                scales[lane], gradients[lane] = 1, <float>gradient
        adagrad_four(own, gradients, scales, step)
        k += 4


cdef inline void score_row(
    const real* slots, const real* scaling, const Model* model, const Examples* data,
    int64_t row, int64_t later, int n_slots, double* scores,
) noexcept nogil:
    cdef int64_t k, column, stride = model.stride
    cdef int64_t start = row_start(&data.X, row), end = row_start(&data.X, row + 1)
    cdef int output
    cdef double value
    cdef real even = 0, odd = 0
    for k in range(row_start(&data.X, later), row_start(&data.X, later + 1)):
        column = column_at(&data.X, k)
        prefetch(slots + column * stride)
        if scaling:
            prefetch(scaling + 2 * column)
    if model.n_outputs == 1:
        # Summed as in `score_ones`, so that both give the same result.
        for k in range(start, end):
            column = column_at(&data.X, k)
            value = value_at(&data.X, k) - scaling[2 * column + 1] if scaling else 1
            even, odd = odd, even + <real>value * slots[column * stride + <int>WEIGHT]
        scores[0] += even + odd
        return
    for k in range(start, end):
        column = column_at(&data.X, k)
        value = value_at(&data.X, k) - scaling[2 * column + 1] if scaling else 1
        for output in range(model.n_outputs):
            scores[output] += value * slots[column * stride + output * n_slots + <int>WEIGHT]


cdef inline void update_row(
    real* slots, const real* scaling, const Model* model, const Examples* data, int64_t row,
    Rule rule, const double* gradients,
) noexcept nogil:
    cdef int64_t k, column
    cdef int output
    cdef double value = 1
    cdef real scale = 1, strength = <real>model.strength, prior = 0
    for k in range(row_start(&data.X, row), row_start(&data.X, row + 1)):
        column = column_at(&data.X, k)
        if scaling:
            scale = scaling[2 * column]
            value = value_at(&data.X, k) - scaling[2 * column + 1]
        if model.alphas:
            strength = <real>(model.strength * model.alphas[column])
        for output in range(model.n_outputs):
            if model.priors:
                prior = <real>model.priors[output * data.X.n_cols + column]
            update(
                slots + column * model.stride + output * rule.n_slots, &rule,
                <real>(gradients[output] * value), scale, strength, prior,
            )


cdef int64_t run(
    real* slots, const real* scaling, Model model, Examples data, Loss loss, Rule rule,
    int64_t position, int64_t budget, double* scores, double* totals,
) noexcept nogil:
    cdef bint plain = (
        sizeof(real) == sizeof(float) and model.stride == 4 and not data.X.wide and model.vectors
    )
    cdef bint plain_update = (
        plain and rule.optimizer == ADAGRAD and model.alphas == NULL and model.priors == NULL
    )
    cdef AdagradStep step = AdagradStep(
        <float>rule.floor, <float>rule.stiffness, <float>model.strength, <float>rule.averaging
    )
    cdef Rule free = rule
    cdef double weight, base_stiffness = rule.stiffness
    cdef int64_t row, later, length
    cdef int output, n_outputs = model.n_outputs
    free.bounded = False
    while position < data.size and budget > 0:
        row = fetch_row(&data, position)
        later = data.order[min(position + ROWS_AHEAD, data.size - 1)]
        length = row_start(&data.X, row + 1) - row_start(&data.X, row)
        for output in range(n_outputs):
            scores[output] = data.offsets[row * n_outputs + output] if data.offsets else 0
            if model.intercept:
                scores[output] += model.intercept[output * rule.n_slots + <int>WEIGHT]
        if plain and not scaling:
            scores[0] += score_ones(<float*>slots, &data.X, row, later)
        else:
            score_row(slots, scaling, &model, &data, row, later, rule.n_slots, scores)

        weight = weight_of(&data, row) * model.weight_scale
        totals[0] += weight * loss_and_gradient(&loss, scores, target_of(&data, row))
        totals[1] += weight
        for output in range(n_outputs):
            scores[output] *= weight

        if rule.optimizer == SGD:
            rule.stiffness = base_stiffness * sgd_slowdown(model.n_steps)
            free.stiffness = rule.stiffness
            model.n_steps += 1
        if plain_update:
            update_plain(<float*>slots, <float*>scaling, &data.X, row, step, scores[0])
        else:
            update_row(slots, scaling, &model, &data, row, rule, scores)
        if model.intercept:
            for output in range(n_outputs):
                update[double](
                    model.intercept + output * rule.n_slots, &free, scores[output], 1, 0, 0
                )
        budget -= (length + ROW_COST) * n_outputs
        position += 1
    return position


def train(
    batch, int64_t position, int64_t budget, loss, rule, slots, intercept, scaling,
    alphas, priors, double strength, double weight_scale, double n_steps, int instruction_set,
):
    """Step through the batch's rows from `position`, until about `budget` weights have moved.

    `scaling` holds each column's scale and centre, or is None if all values are 1. A column's
    penalty is `strength` times its entry in `alphas`, if given.
    Returns the next position, the weighted sum of the losses and the sum of the weights.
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

    cdef bint precise = has_type(<cnp.ndarray?>slots, cnp.NPY_FLOAT64)
    cdef int real_type = cnp.NPY_FLOAT64 if precise else cnp.NPY_FLOAT32
    cdef void* state = pointer(slots, real_type, width * model.stride)
    cdef void* scales = NULL
    if scaling is not None or not data.binary:
        scales = pointer(scaling, real_type, 2 * width)
    scratch = np.empty(model.n_outputs)
    cdef double* scores = <double*>pointer(scratch, cnp.NPY_FLOAT64, model.n_outputs)
    cdef double[2] totals = [0, 0]
    with nogil:
        if precise:
            position = run(
                <double*>state, <double*>scales, model, data, c_loss, c_rule, position, budget,
                scores, totals,
            )
        else:
            position = run(
                <float*>state, <float*>scales, model, data, c_loss, c_rule, position, budget,
                scores, totals,
            )
    return position, totals[0], totals[1]
