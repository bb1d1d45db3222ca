# Checked pointers into NumPy arrays and CSR matrices.
#
# A matrix's index and value types are run-time flags, not fused types: the branches are
# perfectly predicted, and a kernel compiles once for all sixteen pairings of input and output.
# A module that uses this file calls `cnp.import_array()`.
cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t


cdef struct Csr:
    void* data
    void* indices
    void* indptr
    int64_t n_rows
    int64_t n_cols
    bint is_int64  # the indices
    bint is_float64  # the values


cdef struct Grid:
    const char* data
    int64_t n_rows
    int64_t n_cols
    int64_t row_stride  # in bytes
    int64_t col_stride
    bint is_float64


cdef inline bint has_type(cnp.ndarray array, int type_number) noexcept:
    cdef int own = cnp.PyArray_TYPE(array)
    return cnp.PyArray_ISNOTSWAPPED(array) and (
        own == type_number or cnp.PyArray_EquivTypenums(own, type_number)
    )


cdef inline void* pointer(object array, int type_number, int64_t size) except NULL:
    """The data of a contiguous array that has this type and at least `size` items."""
    if not (
        cnp.PyArray_Check(array)
        and has_type(<cnp.ndarray>array, type_number)
        and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array)
        and 0 <= size <= cnp.PyArray_SIZE(<cnp.ndarray>array)
    ):
        raise ValueError(
            "An array has the wrong type or shape. If a fitted attribute was replaced or a saved "
            "model is damaged, fit the estimator again."
        )
    return cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline Csr csr_of(object csr) except *:
    """The arrays of a `Csr`, which the caller keeps alive."""
    cdef Csr rows
    rows.n_rows, rows.n_cols = csr.shape
    rows.is_int64 = has_type(csr.indices, cnp.NPY_INT64)
    rows.is_float64 = has_type(csr.data, cnp.NPY_FLOAT64)
    cdef int index_type = cnp.NPY_INT64 if rows.is_int64 else cnp.NPY_INT32
    rows.indptr = pointer(csr.indptr, index_type, rows.n_rows + 1)
    rows.indices = pointer(csr.indices, index_type, 0)
    rows.data = pointer(
        csr.data, cnp.NPY_FLOAT64 if rows.is_float64 else cnp.NPY_FLOAT32, len(csr.indices)
    )
    return rows


cdef inline Grid grid_of(cnp.ndarray array) except *:
    """A two-dimensional float32 or float64 array with any strides."""
    cdef Grid grid
    grid.is_float64 = has_type(array, cnp.NPY_FLOAT64)
    if cnp.PyArray_NDIM(array) != 2 or not (grid.is_float64 or has_type(array, cnp.NPY_FLOAT32)):
        raise ValueError("Expected a two-dimensional array of floats.")
    grid.data = cnp.PyArray_BYTES(array)
    grid.n_rows, grid.n_cols = cnp.PyArray_DIM(array, 0), cnp.PyArray_DIM(array, 1)
    grid.row_stride, grid.col_stride = cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, 1)
    return grid


cdef inline double cell(const Grid* grid, int64_t row, int64_t column) noexcept nogil:
    cdef const char* at = grid.data + row * grid.row_stride + column * grid.col_stride
    return (<const double*>at)[0] if grid.is_float64 else (<const float*>at)[0]


cdef inline int64_t row_start(const Csr* rows, int64_t row) noexcept nogil:
    return (<int64_t*>rows.indptr)[row] if rows.is_int64 else (<int32_t*>rows.indptr)[row]


cdef inline int64_t column_at(const Csr* rows, int64_t k) noexcept nogil:
    return (<int64_t*>rows.indices)[k] if rows.is_int64 else (<int32_t*>rows.indices)[k]


cdef inline double value_at(const Csr* rows, int64_t k) noexcept nogil:
    return (<double*>rows.data)[k] if rows.is_float64 else (<float*>rows.data)[k]


cdef inline void set_row_start(const Csr* rows, int64_t row, int64_t k) noexcept nogil:
    if rows.is_int64:
        (<int64_t*>rows.indptr)[row] = k
    else:
        (<int32_t*>rows.indptr)[row] = <int32_t>k


cdef inline void set_column(const Csr* rows, int64_t k, int64_t column) noexcept nogil:
    if rows.is_int64:
        (<int64_t*>rows.indices)[k] = column
    else:
        (<int32_t*>rows.indices)[k] = <int32_t>column


cdef inline void set_value(const Csr* rows, int64_t k, double value) noexcept nogil:
    if rows.is_float64:
        (<double*>rows.data)[k] = value
    else:
        (<float*>rows.data)[k] = <float>value


cdef inline bint overflows(const Csr* rows, double value) noexcept nogil:
    """Whether a finite value would be stored as infinity."""
    return not rows.is_float64 and isfinite(value) and not isfinite(<float>value)


cdef inline void fill_ones(const Csr* rows, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t k
    cdef void* data = rows.data
    if rows.is_float64:
        for k in range(start, stop):
            (<double*>data)[k] = 1
    else:
        for k in range(start, stop):
            (<float*>data)[k] = 1
