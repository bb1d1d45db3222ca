"""Nested blocks: each cell of a child lies within one cell of its parent, as a cross's does.

A parent's weight and its children's can trade any amount without moving a score. Only the penalty
says how they share it, and steps of one block at a time, which the loss resists, take hundreds of
sweeps to find that out. Trading directly costs no pass over the rows.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memset

import numpy as np

from skdisc._core.arrays cimport pointer
from skdisc._newton.quadratic cimport Penalty, penalty_of

cnp.import_array()


cdef enum:
    MAX_PASSES = 8  # over the rows, to find one block's parents; most candidates fail at once
    FREE_ROWS = 500_000  # read besides, in about half a millisecond
    CALL_ROWS = 16  # what trying a candidate costs besides its rows


cdef struct Codes:  # one of the two is NULL
    const uint16_t* narrow
    const uint32_t* wide


cdef inline int32_t code_at(Codes codes, int64_t row) noexcept nogil:
    return codes.narrow[row] if codes.narrow else codes.wide[row]


cdef Codes codes_of(array, int64_t n_rows) except *:
    if array.itemsize == 2:
        return Codes(<uint16_t*>pointer(array, cnp.NPY_UINT16, n_rows), NULL)
    return Codes(NULL, <uint32_t*>pointer(array, cnp.NPY_UINT32, n_rows))


cdef int64_t rows_nested(Codes child, Codes parent, int64_t n_rows, int32_t* seen) noexcept nogil:
    """How many rows agree with a nesting. `seen` gets 1 + each child cell's parent cell."""
    cdef int64_t row
    cdef int32_t cell, above
    for row in range(n_rows):
        cell, above = code_at(child, row), code_at(parent, row) + 1
        if seen[cell] != above and cell:
            if seen[cell]:
                return row
            seen[cell] = above
    return n_rows


def find_nestings(blocks, int64_t n_rows):
    """(parent, child, each child cell's parent cell) for blocks in order of size.

    Grandparents are left out. So is, as cell 0, a parent cell with a row that the child lacks.
    """
    cdef int64_t row, n_read, budget, number, other
    cdef int32_t[::1] seen
    cdef Codes child_codes
    addresses = np.zeros(2 * len(blocks) + 1, np.uintp)
    cdef Codes* codes = <Codes*>cnp.PyArray_DATA(addresses)
    nestings, ancestors = [], []
    for number, child in enumerate(blocks):
        PyErr_CheckSignals()
        codes[number], known = codes_of(child.codes, n_rows), set()
        ancestors.append(known)
        seen = np.zeros(child.stop - child.start + 1, np.int32)
        child_codes, budget = codes[number], MAX_PASSES * n_rows + FREE_ROWS
        for other in range(number - 1, -1, -1):
            if other in known:
                continue
            n_read = rows_nested(child_codes, codes[other], n_rows, &seen[0])
            if n_read == n_rows:
                parent = blocks[other]
                cells = np.arange(-1, parent.stop - parent.start + 1, dtype=np.int32)
                cells[1:][parent.codes[child.codes == 0]] = 0
                nestings.append((parent, child, cells[np.asarray(seen)[1:]]))
                known |= ancestors[other] | {other}
            if n_read > seen.shape[0]:
                seen[:] = 0
            else:
                for row in range(n_read):
                    seen[code_at(child_codes, row)] = 0
            budget -= n_read + CALL_ROWS
            if budget < 0:
                break
    return nestings


cdef inline void add_terms(
    const Penalty* penalty, const double* weights, int64_t n, int64_t position, double share,
    double* sums,
) noexcept nogil:
    """Of a weight that moves by `share` for each unit that is traded."""
    cdef double pull = share * penalty.l2[position]
    cdef int64_t k, at = position * n
    for k in range(n):
        sums[k] += pull * (weights[at + k] - (penalty.priors[at + k] if penalty.priors else 0))
    sums[n] += pull * share


def trade(nestings, const double[::1] scales, penalty, weights):
    """Minimise an L2 penalty over each nesting's trades in turn."""
    cdef int64_t i, k, parent, child, above, position, n = weights.shape[1]
    cdef Penalty terms = penalty_of(penalty, scales.shape[0], n)
    cdef const int32_t[::1] cells
    # By parent cell, for a trade of one unit of score: each output's slope, then the curvature.
    cdef double[:, ::1] sums = np.empty(
        (1 + max([each[0].stop - each[0].start for each in nestings], default=0), n + 1)
    )
    cdef double* w = <double*>pointer(weights, cnp.NPY_FLOAT64, scales.shape[0] * n)
    cdef double amount
    for parent_block, child_block, cells in nestings:
        parent, child = parent_block.start - 1, child_block.start
        above = parent_block.stop - parent
        with nogil:
            memset(&sums[0, 0], 0, above * (n + 1) * sizeof(double))
            for i in range(cells.shape[0]):
                add_terms(&terms, w, n, child + i, -1 / scales[child + i], &sums[cells[i], 0])
            memset(&sums[0, 0], 0, n * sizeof(double))
            for i in range(1, above):
                position = parent + i
                if not sums[i, n]:  # it has no children, or they have no penalty
                    memset(&sums[i, 0], 0, n * sizeof(double))
                    continue
                add_terms(&terms, w, n, position, 1 / scales[position], &sums[i, 0])
                for k in range(n):
                    amount = -sums[i, k] / sums[i, n]
                    sums[i, k] = amount = amount if isfinite(amount) else 0
                    w[position * n + k] += amount / scales[position]
            for i in range(cells.shape[0]):
                amount = 1 / scales[child + i]
                for k in range(n):
                    w[(child + i) * n + k] -= amount * sums[cells[i], k]
