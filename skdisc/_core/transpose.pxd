from libc.stdint cimport int64_t


cdef extern from "skdisc/_core/transpose.h" nogil:
    void transpose "skdisc_transpose" (
        const void* source, int64_t source_stride, void* target, int64_t target_stride,
        int64_t n_rows, int64_t n_cols, int simd,
    )
