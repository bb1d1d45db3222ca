from libc.stdint cimport int64_t


cdef extern from "skdisc/_segments/reduce.h" nogil:
    enum:  # in the order of REDUCERS in _core/segments.py
        SUM "SKDISC_SUM"
        MEAN "SKDISC_MEAN"
        MAX "SKDISC_MAX"
        LOGSUMEXP "SKDISC_LOGSUMEXP"
        LOGMEANEXP "SKDISC_LOGMEANEXP"

    ctypedef struct Bags "skdisc_bags":
        const void* table
        bint table_is_float64
        int64_t stride
        int64_t width
        const void* ids
        bint ids_are_int64
        int64_t n_ids
        const void* weights
        bint weights_are_float64
        int reducer
        int simd

    bint reduce_bag "skdisc_reduce_bag" (
        const Bags* bags, int64_t start, int64_t stop, void* out, double* scratch
    )
