# What the binning kernels read: a `BinMap` as a struct, with the tables that make its search fast.
#
# The calibrated columns, those that have bins, are numbered from 0 in order, and a variable named
# `calibrated` holds such a number. Each gets `stride` output columns; the rest come after them.
#
#     input column     0        1         2         3
#     calibrated       -        0         1         -
#
#     output column    0 1 2 3            4 5 6 7            8 + input column
#                      bins of 1, NaN     bins of 2, NaN     the values of 0 and 3
cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from skdisc._binning.bin_search cimport BinTable, tree_depth
from skdisc._core.arrays cimport Csr, overflows, set_column, set_value, value_at
from skdisc._core.hashing cimport mix64


cpdef enum:  # what a fill reports
    UNTIDY = 1  # maybe unsorted, repeated or zero entries
    OVERFLOW = 2


cdef struct BinRules:
    int64_t n_calibrated
    const int64_t* columns  # the input column of each
    const int64_t* offsets  # of each one's bins in `lower`
    const double* lower
    const double* special
    int64_t n_special
    int32_t n_bins
    int64_t stride
    const int64_t* bin_ids  # if not NULL, the id of each bin, instead of calibrated * stride + bin
    const int32_t* calibrated_of  # by column, or by its hash if `hashed`
    uint64_t n_lookup
    bint hashed
    bint gapless  # the first columns are the calibrated ones, so no lookup is needed
    const float* trees
    const int64_t* tree_offsets
    int depth  # of every tree, or -1 if they differ
    bint is_float64  # the input
    int64_t n_binned  # output columns for bins
    uint64_t n_passed  # output columns after those
    bint keep_inputs
    bint mix  # hash a column's number before passing it through


@cython.final
cdef class BinPlan:
    cdef BinRules plan
    cdef list arrays  # they own what `plan` points to

    cdef index_columns(self)
    cdef build_trees(self)


cdef inline int64_t find_calibrated(const BinRules* plan, int64_t column) noexcept nogil:
    """An input column's number among the calibrated ones, or -1."""
    cdef uint64_t at
    if plan.gapless:
        return column if column < plan.n_calibrated else -1
    if not plan.hashed:
        return plan.calibrated_of[column] if <uint64_t>column < plan.n_lookup else -1
    at = mix64(column) & (plan.n_lookup - 1)
    while plan.calibrated_of[at] >= 0 and plan.columns[plan.calibrated_of[at]] != column:
        at = (at + 1) & (plan.n_lookup - 1)
    return plan.calibrated_of[at]


cdef inline int64_t n_edges(const BinRules* plan, int64_t calibrated) noexcept nogil:
    return plan.offsets[calibrated + 1] - plan.offsets[calibrated] - 1


cdef inline BinTable table_of(const BinRules* plan, int64_t calibrated) noexcept nogil:
    return BinTable(
        plan.lower + plan.offsets[calibrated] + 1, n_edges(plan, calibrated), plan.special,
        plan.n_special, plan.n_special, plan.n_bins,
    )


cdef inline int depth_of(const BinRules* plan, int64_t calibrated) noexcept nogil:
    return plan.depth if plan.depth >= 0 else tree_depth(n_edges(plan, calibrated))


cdef inline const float* tree_of(const BinRules* plan, int64_t calibrated) noexcept nogil:
    return plan.trees + (
        calibrated << plan.depth if plan.depth >= 0 else plan.tree_offsets[calibrated]
    )


cdef inline int pass_through(
    const BinRules* plan, const Csr* out, int64_t k, uint64_t column, double value
) noexcept nogil:
    """Write a value, unbinned, as entry k; NaN counts as 0. Returns what a fill reports."""
    cdef int report = 0
    if plan.mix:
        column = mix64(column)
    if column >= plan.n_passed:
        report = UNTIDY
        if plan.n_passed & (plan.n_passed - 1):
            column %= plan.n_passed
        else:
            column &= plan.n_passed - 1
    set_column(out, k, plan.n_binned + column)
    set_value(out, k, value if value == value else 0)
    return report | UNTIDY * (value_at(out, k) == 0) | OVERFLOW * overflows(out, value)
