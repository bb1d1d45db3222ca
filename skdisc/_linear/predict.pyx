"""A linear model's predictions and its loss."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

import numpy as np

from skdisc._core.arrays cimport (
    Grid,
    Csr,
    cell,
    column_at,
    grid_of,
    pointer,
    row_start,
    csr_of,
    value_at,
)
from skdisc._training.examples cimport (
    Examples,
    examples_of,
    fetch_row,
    optional,
    target_of,
    weight_of,
)
from skdisc._training.row_losses cimport TWO_CLASSES, Loss, link_row, loss_and_gradient, loss_of
from skdisc._core.machine cimport share_start, thread_number

cnp.import_array()


cdef enum:
    BLOCK_ROWS = 256  # losses are summed by fixed blocks, so that threads cannot change the sum
    PADDING = 16  # between the threads' scores


cdef struct Model:
    Grid coef  # outputs x columns
    const double* intercept
    const double* offsets
    bint binary


cdef Model model_of(csr, weights, offsets) except *:
    cdef Model model
    coef, intercept = weights
    model.coef = grid_of(coef)
    if model.coef.n_cols != csr.shape[1] or model.coef.n_rows < 1:
        raise ValueError("The coefficients do not have one value per column.")
    model.intercept = <double*>pointer(intercept, cnp.NPY_FLOAT64, model.coef.n_rows)
    model.offsets = optional(offsets, csr.shape[0] * model.coef.n_rows)
    model.binary = csr.binary
    return model


cdef inline void score_row(
    const Model* model, const Csr* X, int64_t row, double* scores
) noexcept nogil:
    cdef int64_t k, column, output, n_outputs = model.coef.n_rows
    cdef int64_t start = row_start(X, row), end = row_start(X, row + 1)
    cdef double value, total = 0
    if n_outputs > 1:
        for output in range(n_outputs):
            scores[output] = 0
        for k in range(start, end):
            column = column_at(X, k)
            value = 1 if model.binary else value_at(X, k)
            for output in range(n_outputs):
                scores[output] += value * cell(&model.coef, output, column)
    else:
        if model.binary and not X.is_int64:
            for k in range(start, end):
                total += cell(&model.coef, 0, (<int32_t*>X.indices)[k])
        else:
            for k in range(start, end):
                total += value_at(X, k) * cell(&model.coef, 0, column_at(X, k))
        scores[0] = total
    for output in range(n_outputs):
        scores[output] += model.intercept[output]
        if model.offsets:
            scores[output] += model.offsets[row * n_outputs + output]


cdef void predict_rows(
    Model model, Csr X, int64_t first, int64_t last, int link, double* out, int64_t width
) noexcept nogil:
    cdef int64_t row
    for row in range(first, last):
        score_row(&model, &X, row, out + row * width)
        link_row(out + row * width, <int>model.coef.n_rows, link)


def predict(csr, weights, offsets, int link, out, int n_threads):
    """Fill `out` with each row's scores, passed through `link`."""
    cdef Csr X = csr_of(csr)
    cdef Model model = model_of(csr, weights, offsets)
    cdef int64_t width = 2 if link == TWO_CLASSES else model.coef.n_rows
    if link == TWO_CLASSES and model.coef.n_rows != 1:
        raise ValueError("Two classes take one row of coefficients.")
    cdef double* values = <double*>pointer(out, cnp.NPY_FLOAT64, X.n_rows * width)
    cdef int part
    if n_threads == 1:
        with nogil:
            predict_rows(model, X, 0, X.n_rows, link, values, width)
        return
    for part in prange(n_threads, nogil=True, num_threads=n_threads):
        predict_rows(
            model, X, share_start(X.n_rows, part, n_threads),
            share_start(X.n_rows, part + 1, n_threads), link, values, width,
        )


cdef void sum_block(
    Model model, Examples data, Loss loss, int64_t block, double* scores, double* sums
) noexcept nogil:
    cdef int64_t position, row
    cdef double weight, total_loss = 0, total_weight = 0
    for position in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, data.size)):
        row = fetch_row(&data, position)
        score_row(&model, &data.X, row, scores)
        weight = weight_of(&data, row)
        total_loss += weight * loss_and_gradient(&loss, scores, target_of(&data, row))
        total_weight += weight
    sums[0], sums[1] = total_loss, total_weight


def total_loss(batch, weights, loss, int n_threads):
    """The weighted sum of the losses of the batch's rows, and the sum of their weights."""
    cdef Loss c_loss = loss_of(loss)
    cdef Examples data = examples_of(batch, c_loss.n_outputs)
    cdef Model model = model_of(batch.X, weights, batch.offsets)
    if model.coef.n_rows != c_loss.n_outputs:
        raise ValueError("The coefficients do not have one row per output.")
    cdef int64_t block, n_blocks = (data.size + BLOCK_ROWS - 1) // BLOCK_ROWS
    cdef int64_t stride = c_loss.n_outputs + PADDING
    scratch, by_block = np.empty((n_threads, stride)), np.empty((n_blocks, 2))
    cdef double* scores = <double*>pointer(scratch, cnp.NPY_FLOAT64, 0)
    cdef double* sums = <double*>pointer(by_block, cnp.NPY_FLOAT64, 0)
    for block in prange(n_blocks, nogil=True, num_threads=n_threads, schedule="static"):
        sum_block(model, data, c_loss, block, scores + thread_number() * stride, sums + 2 * block)
    return tuple(by_block.sum(axis=0).tolist())
