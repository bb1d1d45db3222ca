from libc.stdint cimport int32_t, int64_t


cdef extern from "skdisc/_segments/reduce.h" nogil:
    enum:  # in the order of REDUCERS in segment_reduce.py
        SUM "SKDISC_SUM"
        MEAN "SKDISC_MEAN"
        MAX "SKDISC_MAX"
        LOGSUMEXP "SKDISC_LOGSUMEXP"
        LOGMEANEXP "SKDISC_LOGMEANEXP"

    ctypedef union Floats "skdisc_floats":
        const float* float32
        const double* float64

    ctypedef union Integers "skdisc_integers":
        const int32_t* int32
        const int64_t* int64

    ctypedef struct Bags "skdisc_bags":
        Floats table
        bint table_is_float64
        int64_t stride
        int64_t width
        Integers ids
        bint ids_are_int64
        int64_t n_ids
        Floats weights
        bint weights_are_float64
        int reducer
        int simd

    # One for each type of table.
    bint reduce_bag_float32 "skdisc_reduce_float32" (
        const Bags* bags, int64_t start, int64_t stop, float* out, double* scratch
    )
    bint reduce_bag_float64 "skdisc_reduce_float64" (
        const Bags* bags, int64_t start, int64_t stop, double* out, double* scratch
    )
