"""Builds the search tables of a `BinMap`; bin_plan.pxd describes them."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint64_t

from skdisc._binning.bin_search cimport BinTable, build_tree, tree_depth
from skdisc._core.arrays cimport pointer
from skdisc._core.hashing cimport mix64

cnp.import_array()


@cython.final
cdef class BinPlan:
    """Search tables for input of one precision. The `BinMap` has checked its arrays' contents."""

    def __init__(self, bin_map, bint is_float64):
        cdef BinRules* plan = &self.plan
        columns, offsets, bin_ids = bin_map.columns, bin_map.offsets, bin_map.bin_ids
        lower, special = bin_map.compared_with(np.float64 if is_float64 else np.float32)
        self.arrays = [columns, offsets, lower, special, bin_ids]
        plan.n_calibrated, plan.n_special = len(columns), len(special)
        plan.columns = <int64_t*>pointer(columns, cnp.NPY_INT64, 0)
        plan.offsets = <int64_t*>pointer(offsets, cnp.NPY_INT64, plan.n_calibrated + 1)
        plan.lower = <double*>pointer(lower, cnp.NPY_FLOAT64, plan.offsets[plan.n_calibrated])
        plan.special = <double*>pointer(special, cnp.NPY_FLOAT64, 0)
        if bin_ids is not None:
            plan.bin_ids = <int64_t*>pointer(bin_ids, cnp.NPY_INT64, len(lower))
        plan.n_bins, plan.stride = bin_map.n_bins, bin_map.stride
        plan.n_binned, plan.n_passed = bin_map.n_binned, bin_map.n_passed
        plan.keep_inputs, plan.mix, plan.is_float64 = bin_map.keep_inputs, bin_map.mix, is_float64
        self.index_columns()
        self.build_trees()

    cdef index_columns(self):
        """The table of `find_calibrated`: by column, or by hash where that would be too empty."""
        cdef BinRules* plan = &self.plan
        cdef int64_t calibrated, n = plan.n_calibrated
        cdef int64_t last_column = plan.columns[n - 1] if n else 0
        cdef uint64_t at
        plan.gapless = last_column < n
        plan.hashed = last_column >= 16 * n + 65536
        plan.n_lookup = <uint64_t>4 << tree_depth(n) if plan.hashed else last_column + 1
        lookup = np.full(plan.n_lookup, -1, np.int32)
        self.arrays.append(lookup)
        cdef int32_t* calibrated_of = <int32_t*>pointer(lookup, cnp.NPY_INT32, 0)
        for calibrated in range(n):
            at = plan.columns[calibrated]
            if plan.hashed:
                at = mix64(at) & (plan.n_lookup - 1)
                while calibrated_of[at] >= 0:
                    at = (at + 1) & (plan.n_lookup - 1)
            calibrated_of[at] = <int32_t>calibrated
        plan.calibrated_of = calibrated_of

    cdef build_trees(self):
        """Lay the columns' trees of edges end to end, from the start of a cache line."""
        cdef BinRules* plan = &self.plan
        cdef int64_t calibrated, size = 0
        tree_offsets = np.empty(plan.n_calibrated, np.int64)
        cdef int64_t* starts = <int64_t*>pointer(tree_offsets, cnp.NPY_INT64, 0)
        cdef BinTable table
        plan.depth = 0
        for calibrated in range(plan.n_calibrated):
            starts[calibrated] = size
            size += <int64_t>1 << tree_depth(n_edges(plan, calibrated))
            plan.depth = max(plan.depth, tree_depth(n_edges(plan, calibrated)))
        # Trees of one depth need no offset and no branch, if the padding is affordable.
        if plan.n_calibrated << plan.depth <= 4 * size:
            size = plan.n_calibrated << plan.depth
        else:
            plan.depth = -1
        plan.tree_offsets = starts
        nodes = np.zeros(size + 32, np.float32)  # 16 to align, and 16 that a search may read
        self.arrays += [tree_offsets, nodes]
        cdef char* unaligned = <char*>pointer(nodes, cnp.NPY_FLOAT32, 0)
        plan.trees = <float*>(unaligned + (-<size_t>unaligned & 63))
        for calibrated in range(plan.n_calibrated):
            table = table_of(plan, calibrated)
            build_tree(
                table.edges, table.n_edges, plan.is_float64, depth_of(plan, calibrated),
                <float*>tree_of(plan, calibrated),
            )
