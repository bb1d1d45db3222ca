# Turns each segment of a `calibration.Segments` into a sample for lazy_sort.pxd.
# A module that uses this file calls `cnp.import_array()`.
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from skdisc._binning.lazy_sort cimport Keys, Sample, bitmap_words
from skdisc._core.arrays cimport has_type, pointer


cdef struct Segments:
    int64_t n
    const int64_t* bounds
    Keys values  # floats, until `take_column` makes keys of them
    bint is_float64
    double* weights  # NULL if all are 1
    const double* left_out
    int64_t n_left_out
    double row_weight
    const double* medians
    int64_t n_medians


cdef inline Segments segments_of(object given) except *:
    """The arrays of a `Segments`, which the caller keeps alive."""
    cdef Segments segments
    segments.n = len(given.bounds) - 1
    segments.bounds = <int64_t*>pointer(given.bounds, cnp.NPY_INT64, 1)
    cdef int64_t n_values = segments.bounds[segments.n]
    segments.is_float64 = has_type(given.values, cnp.NPY_FLOAT64)
    segments.values.int64 = <int64_t*>pointer(
        given.values, cnp.NPY_FLOAT64 if segments.is_float64 else cnp.NPY_FLOAT32, n_values
    )
    segments.weights = NULL
    if given.weights is not None:
        segments.weights = <double*>pointer(given.weights, cnp.NPY_FLOAT64, n_values)
    segments.left_out = <double*>pointer(given.left_out, cnp.NPY_FLOAT64, 0)
    segments.n_left_out = len(given.left_out)
    segments.row_weight = given.row_weight
    segments.medians = <double*>pointer(given.medians, cnp.NPY_FLOAT64, 0)
    segments.n_medians = len(given.medians)
    return segments


cdef inline Sample sample_of(const Segments* segments, int64_t k, int64_t* scratch) noexcept nogil:
    """Segment k, not yet started. `scratch` takes two bitmaps, cumulative weights and n keys."""
    cdef Sample s
    cdef int64_t start = segments.bounds[k]
    s.is_float64, s.n = segments.is_float64, segments.bounds[k + 1] - start
    s.weights = segments.weights + start if segments.weights else NULL
    s.splits = <uint64_t*>scratch
    s.ties = s.splits + bitmap_words(s.n)
    s.cumulative = <double*>(s.ties + bitmap_words(s.n))
    s.scratch = <char*>(s.cumulative + (s.n if s.weights else 0))
    s.column.int32 = segments.values.int32 + start * (2 if s.is_float64 else 1)
    s.column_length, s.gaps = s.n, NULL
    s.left_out, s.n_left_out = segments.left_out, segments.n_left_out
    return s
