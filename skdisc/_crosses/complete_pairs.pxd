# All pairs of a row that has one entry in each field; see complete_pairs.h.
from libc.stdint cimport int32_t, int64_t


cdef extern from "skdisc/_crosses/complete_pairs.h" nogil:
    const int SLACK "SKDISC_PAIRS_SLACK"
    void complete_pairs "skdisc_complete_pairs" (
        int instruction_set, const int32_t* row, int64_t n, const int64_t* table, int32_t* out
    )
    const int TILE "SKDISC_PAIRS_TILE"
    void complete_tile "skdisc_complete_tile" (
        int instruction_set, const int32_t* rows, int64_t n, const int64_t* table, int32_t* out,
        int64_t out_stride,
    )
