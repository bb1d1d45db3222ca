/* Included by reduce.h once per float type, as REAL, whose member of a union is TABLE.
 *
 * The loops over a strip of columns have constant lengths, so the compiler keeps the running
 * result in vector registers. The same source is compiled for each instruction set.
 */

#define LINE (64 / (int)sizeof(REAL))

SKDISC_INLINE void TYPED(strip)(const skdisc_bags *bags, int64_t start, int64_t stop, int64_t first,
                                const int size, const int maximum, const int weighted,
                                double divisor, REAL *out) {
    const REAL *table = bags->table.TABLE + first;
    const uint64_t row_bytes = bags->stride * sizeof(REAL);
    const int lead = SKDISC_LINES_AHEAD / (size > LINE ? size / LINE : 1);
    REAL result[4 * LINE];
    for (int j = 0; j < size; j++) result[j] = maximum ? -(REAL)INFINITY : 0;
    for (int64_t k = start; k < stop; k++) {
        if (k + lead < bags->n_ids) {
            /* That id is not checked yet, hence the unsigned arithmetic. */
            uintptr_t ahead = (uintptr_t)table + skdisc_id(bags, k + lead) * row_bytes;
            if (size <= LINE)
                skdisc_prefetch((void *)ahead);
            else
                for (int j = 0; j < size; j += LINE)
                    skdisc_prefetch_far((void *)(ahead + j * sizeof(REAL)));
        }
        const REAL *row = table + skdisc_id(bags, k) * bags->stride;
        if (maximum) {
            if (weighted && !(skdisc_weight(bags, k) > 0)) continue;
            SKDISC_KEEP_LOOP
            for (int j = 0; j < size; j++)
                result[j] = (row[j] > result[j]) | (row[j] != row[j]) ? row[j] : result[j];
        } else {
            REAL weight = weighted ? (REAL)(skdisc_weight(bags, k) / divisor) : 1;
            SKDISC_KEEP_LOOP
            for (int j = 0; j < size; j++) result[j] += weight * row[j];
        }
    }
    if (!maximum && !weighted && divisor != 1)
        for (int j = 0; j < size; j++) result[j] /= (REAL)divisor;
    for (int j = 0; j < size; j++) out[first + j] = result[j];
}

SKDISC_INLINE void TYPED(strips)(const skdisc_bags *bags, int64_t start, int64_t stop,
                                 const int maximum, const int weighted, double divisor, REAL *out) {
    int64_t done = 0;
#define STRIPS_OF(size)                            \
    for (; bags->width - done >= size; done += size) \
    TYPED(strip)(bags, start, stop, done, size, maximum, weighted, divisor, out)
    STRIPS_OF(4 * LINE);
    STRIPS_OF(2 * LINE);
    STRIPS_OF(LINE);
    STRIPS_OF(LINE / 2);
    STRIPS_OF(LINE / 4);
    STRIPS_OF(1);
#undef STRIPS_OF
}

/* The maximum, or the sum over `divisor`. Returns whether all of it is finite. */
SKDISC_INLINE int TYPED(portable)(const skdisc_bags *shared, int64_t start, int64_t stop,
                                  int maximum, double divisor, REAL *out) {
    const skdisc_bags bags = *shared;
    if (maximum)
        TYPED(strips)(&bags, start, stop, 1, bags.weights.float64 != 0, divisor, out);
    else if (bags.weights.float64)
        TYPED(strips)(&bags, start, stop, 0, 1, divisor, out);
    else
        TYPED(strips)(&bags, start, stop, 0, 0, divisor, out);
    int not_finite = 0;
    for (int64_t j = 0; j < bags.width; j++) not_finite |= out[j] - out[j] != 0;
    return !not_finite;
}

#if SKDISC_X86
SKDISC_TARGET_AVX2 static int TYPED(avx2)(const skdisc_bags *bags, int64_t start, int64_t stop,
                                          int maximum, double divisor, REAL *out) {
    return TYPED(portable)(bags, start, stop, maximum, divisor, out);
}

SKDISC_TARGET_AVX512 static int TYPED(avx512)(const skdisc_bags *bags, int64_t start, int64_t stop,
                                              int maximum, double divisor, REAL *out) {
    return TYPED(portable)(bags, start, stop, maximum, divisor, out);
}
#endif

static int TYPED(in_vectors)(const skdisc_bags *bags, int64_t start, int64_t stop, int maximum,
                             double divisor, REAL *out) {
#if SKDISC_X86
    if (bags->simd == SKDISC_AVX512) return TYPED(avx512)(bags, start, stop, maximum, divisor, out);
    if (bags->simd == SKDISC_AVX2) return TYPED(avx2)(bags, start, stop, maximum, divisor, out);
#endif
    return TYPED(portable)(bags, start, stop, maximum, divisor, out);
}

/* The float64 sum over `divisor` of the rows, or given `peak`, of exp(row - peak). */
static void TYPED(in_float64)(const skdisc_bags *bags, int64_t start, int64_t stop, double divisor,
                              const REAL *peak, double *sums) {
    const int64_t width = bags->width;
    for (int64_t j = 0; j < width; j++) sums[j] = 0;
    for (int64_t k = start; k < stop; k++) {
        const REAL *row = bags->table.TABLE + skdisc_id(bags, k) * bags->stride;
        double weight = skdisc_weight(bags, k) / divisor;
        if (weight == 0) continue;
        if (peak)
            for (int64_t j = 0; j < width; j++) sums[j] += weight * exp((double)row[j] - peak[j]);
        else
            for (int64_t j = 0; j < width; j++) sums[j] += weight * row[j];
    }
}

/* Writes `width` items; `sums` is scratch for `width` doubles. Returns 1 if a sum overflows. */
static inline int TYPED(reduce)(const skdisc_bags *bags, int64_t start, int64_t stop, REAL *out,
                                double *sums) {
    const int reducer = bags->reducer;
    const int weighted = bags->weights.float64 != 0;
    double total = reducer == SKDISC_SUM ? 1 : weighted ? 0 : (double)(stop - start);
    int overflows = 0;
    if (reducer != SKDISC_SUM && weighted)
        for (int64_t k = start; k < stop; k++) total += skdisc_weight(bags, k);
    if (!(total > 0)) {
        for (int64_t j = 0; j < bags->width; j++) out[j] = 0;
    } else if (reducer >= SKDISC_MAX) {
        TYPED(in_vectors)(bags, start, stop, 1, 1, out);
        if (reducer == SKDISC_MAX) return 0;
        TYPED(in_float64)(bags, start, stop, reducer == SKDISC_LOGMEANEXP ? total : 1, out, sums);
        for (int64_t j = 0; j < bags->width; j++)
            if (isfinite(out[j])) out[j] = (REAL)(out[j] + log(sums[j]));
    } else if (stop - start > SKDISC_LONG_BAG ||
               !TYPED(in_vectors)(bags, start, stop, 0, total, out)) {
        TYPED(in_float64)(bags, start, stop, total, 0, sums);
        for (int64_t j = 0; j < bags->width; j++) {
            out[j] = (REAL)sums[j];
            overflows |= isfinite(sums[j]) && !isfinite(out[j]);
        }
    }
    return overflows;
}

#undef LINE
