"""The inline losses of row_losses.pxd, for arrays of rows."""

from libc.stdint cimport int64_t

import numpy as np


def evaluate(loss, scores, const double[::1] y):
    """Each row's loss, and its gradients and Hessians, which are shaped like `scores`."""
    cdef Loss c_loss = loss_of(loss)
    gradients = np.array(scores, np.float64, order="C").reshape(len(y), c_loss.n_outputs)
    values, hessians = np.empty(len(y)), np.empty_like(gradients)
    cdef double[:, ::1] first = gradients, second = hessians
    cdef double[::1] out = values
    cdef int64_t row
    with nogil:
        for row in range(y.shape[0]):
            out[row] = evaluate_row(&c_loss, &first[row, 0], y[row], &second[row, 0])
    return values, gradients, hessians
