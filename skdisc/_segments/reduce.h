/* Reduces the table rows that a bag of ids names. reduce_typed.h is the code for one float type. */
#ifndef SKDISC_REDUCE_H
#define SKDISC_REDUCE_H

#include <math.h>

#include "skdisc/_core/machine.h"

enum { SKDISC_SUM, SKDISC_MEAN, SKDISC_MAX, SKDISC_LOGSUMEXP, SKDISC_LOGMEANEXP };

#define SKDISC_LINES_AHEAD 96 /* enough loads in flight to hide a trip to memory */
#define SKDISC_LONG_BAG 1024 /* longer ones are summed in float64 */

/* Fetching only as far as the second cache keeps more loads in flight, which wide rows need. */
#if defined(__GNUC__)
#define skdisc_prefetch_far(address) __builtin_prefetch(address, 0, 2)
#else
#define skdisc_prefetch_far(address) skdisc_prefetch(address)
#endif

/* gcc vectorises a short loop well, but not the same loop once it has unrolled it. */
#if defined(__GNUC__) && !defined(__clang__)
#define SKDISC_KEEP_LOOP _Pragma("GCC unroll 4")
#else
#define SKDISC_KEEP_LOOP
#endif

typedef struct {
    const void *table;
    int table_is_float64;
    int64_t stride, width; /* in items */
    const void *ids;
    int ids_are_int64;
    int64_t n_ids;
    const void *weights; /* may be NULL */
    int weights_are_float64;
    int reducer, simd;
} skdisc_bags;

SKDISC_INLINE int64_t skdisc_id(const skdisc_bags *bags, int64_t k) {
    return bags->ids_are_int64 ? ((const int64_t *)bags->ids)[k] : ((const int32_t *)bags->ids)[k];
}

SKDISC_INLINE double skdisc_weight(const skdisc_bags *bags, int64_t k) {
    if (!bags->weights) return 1;
    return bags->weights_are_float64 ? ((const double *)bags->weights)[k]
                                 : ((const float *)bags->weights)[k];
}

#define REAL float
#define TYPED(name) skdisc_##name##_float
#include "skdisc/_segments/reduce_typed.h"
#undef REAL
#undef TYPED
#define REAL double
#define TYPED(name) skdisc_##name##_double
#include "skdisc/_segments/reduce_typed.h"
#undef REAL
#undef TYPED

/* Writes `width` items; `scratch` has room for `width` doubles. Returns 1 if a sum overflows. */
static inline int skdisc_reduce_bag(const skdisc_bags *bags, int64_t start, int64_t stop, void *out,
                                    double *scratch) {
    return bags->table_is_float64 ? skdisc_reduce_double(bags, start, stop, (double *)out, scratch)
                               : skdisc_reduce_float(bags, start, stop, (float *)out, scratch);
}

#endif
