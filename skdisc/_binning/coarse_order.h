/* Numbers float32 values by bucket, so that a larger value never has a lower number.
 *
 * Each sign has SKDISC_HALF buckets, which divide the magnitudes from `low` to `high` (given as
 * bits) about evenly on a log scale. Other magnitudes join the nearest. NaN gets SKDISC_NO_BUCKET.
 */
#ifndef SKDISC_COARSE_ORDER_H
#define SKDISC_COARSE_ORDER_H

#include <string.h>

#include "skdisc/_core/machine.h"

/* More buckets leave fewer values to sort, but their counts would outgrow the nearest caches. */
enum { SKDISC_HALF = 1 << 14, SKDISC_NO_BUCKET = 2 * SKDISC_HALF };

SKDISC_INLINE void skdisc_number_portable(const float *values, int n, int32_t low, int32_t high,
                                          int shift, int32_t *out) {
    for (int i = 0; i < n; i++) {
        int32_t bits;
        memcpy(&bits, values + i, 4);
        int32_t size = bits & 0x7FFFFFFF, is_negative = (bits < 0) & (size != 0);
        int32_t clipped = size < low ? low : size;
        clipped = clipped > high ? high : clipped;
        int32_t bucket = SKDISC_HALF + (((clipped - low) >> shift) ^ -is_negative);
        out[i] = size > 0x7F800000 ? SKDISC_NO_BUCKET : bucket;
    }
}

#if SKDISC_X86
SKDISC_TARGET_AVX2 static void skdisc_number_avx2(const float *values, int n, int32_t low,
                                                  int32_t high, int shift, int32_t *out) {
    skdisc_number_portable(values, n, low, high, shift, out);
}
#endif

static inline void skdisc_number_buckets(const float *values, int n, int32_t low, int32_t high,
                                         int shift, int32_t *out, int simd) {
#if SKDISC_X86
    if (simd >= SKDISC_AVX2) {
        skdisc_number_avx2(values, n, low, high, shift, out);
        return;
    }
#endif
    skdisc_number_portable(values, n, low, high, shift, out);
}

#endif
