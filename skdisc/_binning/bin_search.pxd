# From a value to its id within a field: a bin, NaN at `n_bins`, or a special value after that.
# The bin of x is the number of edges at or below it, so a bin is closed on the left.
#
# Runs of values are searched as float32, in vectors. That is exact for float32 input, against
# edges rounded up. For float64 input both sides are rounded to nearest, which can only make the
# count too high; `refine` finds those rare cases and searches them again.
from libc.math cimport INFINITY, NAN, nextafterf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "skdisc/_binning/tree_search.h" nogil:
    enum:
        TREES_AHEAD "SKDISC_TREES_AHEAD"
    ctypedef struct Streams "skdisc_streams":
        const char* at[4]
    int32_t descend "skdisc_descend" (const float* tree, int depth, float key)
    void search_each "skdisc_search_each" (
        const float* trees, int depth, const int32_t* numbers, const float* keys, int n,
        int32_t* out, const Streams* streams, int simd,
    )
    void search "skdisc_search" (
        const float* tree, int depth, const float* keys, int n, int32_t base, int32_t missing,
        int32_t* out, int simd,
    )


cdef struct BinTable:
    const double* edges
    int64_t n_edges
    const double* special
    int64_t n_special
    int64_t n_codes  # any special values after these stand for them, in the same order
    int32_t n_bins


cdef inline int64_t count_not_above(const double* edges, int64_t n, double x) noexcept nogil:
    """Binary search, with a multiplication in place of the branch."""
    cdef int64_t low = 0, half
    if n == 0:
        return 0
    while n > 1:
        half = n >> 1
        low += half * (edges[low + half - 1] <= x)
        n -= half
    return low + (edges[low] <= x)


cdef inline bint find_reserved_id(const BinTable* table, double x, int32_t* id) noexcept nogil:
    """Whether x is NaN or a special value; if so, `id` is set."""
    cdef int64_t i
    if x != x:
        id[0] = table.n_bins
        return True
    for i in range(table.n_special):
        if x == table.special[i]:
            id[0] = table.n_bins + 1 + <int32_t>(i % table.n_codes)
            return True
    return False


cdef inline int32_t bin_of(const BinTable* table, double x) noexcept nogil:
    cdef int32_t id = 0
    if find_reserved_id(table, x, &id):
        return id
    return <int32_t>count_not_above(table.edges, table.n_edges, x)


cdef inline int tree_depth(int64_t n_edges) noexcept nogil:
    cdef int depth = 0
    while n_edges >> depth:
        depth += 1
    return depth


cdef inline void build_tree(
    const double* edges, int64_t n_edges, bint is_float64, int depth, float* tree
) noexcept nogil:
    """Fill the 2**depth nodes of the tree that searches float64 (`is_float64`) or float32 input.

    tree_search.h draws it. Node i of a level holds the middle edge of that level's i-th part.
    """
    cdef int64_t i, position, width
    cdef int level
    cdef float edge
    tree[0] = NAN
    for level in range(depth):
        width = <int64_t>1 << level
        for i in range(width):
            position = ((2 * i + 1) << (depth - 1 - level)) - 1
            edge = <float>edges[position] if position < n_edges else NAN
            if not is_float64 and position < n_edges and edge < edges[position]:
                edge = nextafterf(edge, INFINITY)
            tree[width + i] = edge


cdef inline int32_t refine(const BinTable* table, double x, int32_t found) noexcept nogil:
    """The exact id of x, given the one that its float32 key found."""
    if find_reserved_id(table, x, &found):
        return found
    if found > 0 and table.edges[found - 1] > x:
        return <int32_t>count_not_above(table.edges, found, x)
    return found


cdef inline double strided(
    const char* values, int64_t stride, bint is_float64, int64_t i
) noexcept nogil:
    if is_float64:
        return (<const double*>(values + i * stride))[0]
    return (<const float*>(values + i * stride))[0]


cdef inline void load_keys(
    const char* values, int64_t stride, bint is_float64, int n, float* keys
) noexcept nogil:
    cdef int i
    if is_float64 and stride == 8:
        for i in range(n):
            keys[i] = <float>(<const double*>values)[i]
    elif not is_float64 and stride == 4:
        memcpy(keys, values, 4 * n)
    else:
        for i in range(n):
            keys[i] = <float>strided(values, stride, is_float64, i)


cdef inline void refine_run(
    const BinTable* table, const char* values, int64_t stride, bint is_float64, const float* keys,
    int n, int32_t base, int32_t* ids,
) noexcept nogil:
    cdef int i
    cdef int64_t j
    cdef int32_t id
    cdef float special
    cdef const double* edges = table.edges
    cdef uint64_t below, n_edges = table.n_edges
    cdef double x
    for i in range(n if is_float64 else 0):
        below, x = <uint32_t>(ids[i] - base - 1), strided(values, stride, True, i)
        if below < n_edges and edges[below] > x:
            ids[i] = base + <int32_t>count_not_above(edges, below, x)
    for j in range(table.n_special - 1, -1, -1):  # backwards, as the first match counts
        x, special = table.special[j], <float>table.special[j]
        id = base + table.n_bins + 1 + <int32_t>(j % table.n_codes)
        if is_float64:
            for i in range(n):
                ids[i] = id if strided(values, stride, True, i) == x else ids[i]
        elif special == x:
            for i in range(n):
                ids[i] = id if keys[i] == special else ids[i]


cdef inline void bin_run(
    const BinTable* table, const float* tree, const char* values, int64_t stride, bint is_float64,
    int64_t n, int32_t base, int32_t* out, int simd,
) noexcept nogil:
    """`base + bin_of` for n values, `stride` bytes apart. `tree` is of their type, or NULL."""
    cdef float[256] keys
    cdef int depth = tree_depth(table.n_edges), size
    cdef int64_t done = 0, i
    cdef const char* at
    while tree and n - done >= 16:
        size, at = <int>min(256, (n - done) & ~15), values + done * stride
        load_keys(at, stride, is_float64, size, keys)
        search(tree, depth, keys, size, base, table.n_bins, out + done, simd)
        refine_run(table, at, stride, is_float64, keys, size, base, out + done)
        done += size
    for i in range(done, n):
        out[i] = base + bin_of(table, strided(values, stride, is_float64, i))
