# A sparse product whose weights belong to dense features that are never stored.
#
# Feature j of a row is  scale[field j] * factor j * (x - centre j),  where x sums the row's entries
# from column j to the end of j's run. Two entries that sum to 1 thus make all the ramps of a
# piecewise-linear encoding (Gorishniy, Rubachev and Babenko, 2022), and a run of one column is a
# centred value. The product is that of the entries with running sums of the weights, plus a
# constant row. Every weight has a gradient in every batch, so this suits only narrow inputs.
from libc.stdint cimport int64_t
from libc.string cimport memset

from skdisc._core.arrays cimport Csr
from skdisc._networks.dense_loops cimport combine_rows, spread_row, sum_rows
from skdisc._networks.nodes cimport Feature, Net, Node, Output, Worker, reserve
from skdisc._networks.sparse_nodes cimport columns_of, starts_of, values_of
from skdisc._networks.weight_rows cimport RowSum, add_rows


cdef inline float* zeroed_table(Worker* worker, const Node* node) noexcept nogil:
    """A row for each column, and two more."""
    cdef size_t n_bytes = 4 * (node.n_inputs + 2) * node.width
    cdef float* table = <float*>reserve(worker, &worker.buffers[2], n_bytes)
    if table:
        memset(table, 0, n_bytes)
    return table


cdef inline void multiply_basis(
    const Net* net, Worker* worker, const Node* node, const Csr* rows, float* out
) noexcept nogil:
    cdef int64_t i, j, width = node.width
    cdef float* constant = zeroed_table(worker, node)
    if not constant:
        return
    cdef float* table = constant + 2 * width
    cdef const float* scales = net.nodes[node.scales].weights
    cdef const float* weights
    cdef const Feature* feature
    cdef float factor
    for j in range(node.n_inputs):
        feature, weights = node.features + j, node.weights + j * node.row_stride
        factor = scales[feature.field] * feature.factor
        combine_rows(
            net.simd, factor, weights, feature.continues, table + (j - 1) * width,
            table + j * width, width,
        )
        combine_rows(net.simd, -factor * feature.centre, weights, 1, constant, constant, width)
    cdef RowSum terms = RowSum(table, width, width, columns_of(rows), values_of(rows), 0)
    for i in range(rows.n_rows):
        sum_rows(net.simd, constant, 1, width, out + i * width)
        add_rows(net.simd, &terms, starts_of(rows)[i], starts_of(rows)[i + 1], out + i * width)


cdef inline float* basis_gradients(
    const Net* net, Worker* worker, const Node* node, const Output* out, float* of_scales
) noexcept nogil:
    """Those of the weights, or NULL on a failure. Those of the scales go to `of_scales`."""
    cdef const Csr* rows = &worker.outputs[node.a].rows
    cdef int64_t i, j, width = node.width
    cdef float* total = zeroed_table(worker, node)
    if not total:
        return NULL
    cdef float* by_unit = total + width  # the gradient of the scale at hand
    cdef float* table = total + 2 * width
    cdef float* row
    cdef const float* scales = net.nodes[node.scales].weights
    cdef const float* weights
    cdef const Feature* feature
    cdef float factor
    cdef RowSum terms = RowSum(table, width, width, columns_of(rows), values_of(rows), 0)
    sum_rows(net.simd, out.gradients, rows.n_rows, width, total)
    for i in range(rows.n_rows):
        spread_row(
            net.simd, &terms, starts_of(rows)[i], starts_of(rows)[i + 1], out.gradients + i * width
        )
    memset(of_scales, 0, 4 * net.nodes[node.scales].width)
    for j in range(node.n_inputs - 1, -1, -1):
        feature, row = node.features + j, table + j * width
        if feature.continues:
            sum_rows(net.simd, row, 1, width, row - width)
        combine_rows(
            net.simd, feature.factor, row, -feature.factor * feature.centre, total, row, width
        )
        weights, factor = node.weights + j * node.row_stride, scales[feature.field]
        for i in range(width):
            by_unit[i] += row[i] * weights[i]
        for i in range(width):
            row[i] *= factor
        if j == 0 or node.features[j - 1].field != feature.field:
            for i in range(width):
                of_scales[feature.field] += by_unit[i]
            memset(by_unit, 0, 4 * width)
    return table
