# The nodes of a factorisation machine (Rendle, 2010).
#
# PAIR_TABLE and PAIR_FIELDS give, for each factor, the sum of the products of all pairs of a row's
# vectors: the table's rows times the entries' values, or a lookup's fields. A vector's gradient is
# the sum of the others, so each row's sum is kept for the way back. SUM_UNITS adds up the factors.
from libc.stdint cimport int64_t
from libc.string cimport memset

from skdisc._networks cimport nodes as graph
from skdisc._core.interrupts cimport interrupted
from skdisc._networks.nodes cimport Net, Node, Output, Worker, reserve
from skdisc._networks.sparse_nodes cimport columns_of, size_of, starts_of, values_of
from skdisc._networks.weight_rows cimport RowSum


cdef extern from "skdisc/_networks/pairs.h" nogil:
    void pair_row "skdisc_pair_row" (
        const RowSum* row, int64_t start, int64_t stop, float* sums, float* pairs
    )
    void pair_gradient "skdisc_pair_gradient" (
        const RowSum* column, int64_t start, int64_t stop, const float* sums, const float* factors,
        float* out,
    )


cdef inline float* sums_of(const Output* out) noexcept nogil:
    return <float*>out.buffers[2].data


cdef inline void pair_entries(
    Worker* worker, const Node* node, const Output* a, int64_t n, Output* out
) noexcept nogil:
    cdef int64_t i, width = node.width
    cdef const int64_t* starts = starts_of(&a.rows)
    cdef RowSum row = RowSum(
        node.weights, node.row_stride, width, columns_of(&a.rows), values_of(&a.rows),
        size_of(&a.rows),
    )
    if a.binary:
        row.factors = NULL
    for i in range(n):
        if interrupted(&worker.pulse, width * (starts[i + 1] - starts[i])):
            return
        pair_row(&row, starts[i], starts[i + 1], sums_of(out) + i * width, out.values + i * width)


cdef inline void pair_fields(
    const float* vectors, int64_t n_fields, int64_t width, float* sums, float* pairs
) noexcept nogil:
    cdef int64_t field, j
    memset(sums, 0, 4 * width)
    memset(pairs, 0, 4 * width)
    for field in range(n_fields):
        for j in range(width):
            pairs[j] += vectors[field * width + j] * sums[j]
            sums[j] += vectors[field * width + j]


cdef inline void forward_pairs(
    const Net* net, Worker* worker, int64_t number, int64_t n
) noexcept nogil:
    cdef const Node* node = net.nodes + number
    cdef const Output* a = worker.outputs + node.a
    cdef Output* out = worker.outputs + number
    cdef int64_t i, j, width = node.width, left = net.nodes[node.a].width
    if node.kind == graph.SUM_UNITS:
        for i in range(n):
            out.values[i] = worker.outputs[node.b].values[i]
            for j in range(left):
                out.values[i] += a.values[i * left + j]
    elif not reserve(worker, &out.buffers[2], 4.0 * n * width):
        return
    elif node.kind == graph.PAIR_TABLE:
        pair_entries(worker, node, a, n, out)
    else:
        for i in range(n):
            pair_fields(
                a.values + i * left, left // width, width, sums_of(out) + i * width,
                out.values + i * width,
            )


cdef inline void pass_pairs(
    const Net* net, Worker* worker, int64_t number, int64_t n
) noexcept nogil:
    """The way back through the two nodes that have no weights."""
    cdef const Node* node = net.nodes + number
    cdef const Output* out = worker.outputs + number
    cdef Output* a = worker.outputs + node.a
    cdef int64_t i, j, at, field, width = node.width, left = net.nodes[node.a].width
    for i in range(n):
        if node.kind == graph.SUM_UNITS:
            worker.outputs[node.b].gradients[i] += out.gradients[i]
            for j in range(left):
                a.gradients[i * left + j] += out.gradients[i]
            continue
        for field in range(left // width):
            at = i * left + field * width
            for j in range(width):
                a.gradients[at + j] += out.gradients[i * width + j] * (
                    sums_of(out)[i * width + j] - a.values[at + j]
                )
