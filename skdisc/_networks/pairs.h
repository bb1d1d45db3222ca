/* The loops of a factorisation machine over its table. Factors are independent of each other, so
 * compilers put them in vectors without changing a result. */
#ifndef SKDISC_PAIRS_H
#define SKDISC_PAIRS_H

#include "skdisc/_networks/weight_rows.h"

/* Each entry meets the sum of those before it. The usual difference of two squares would cancel.
 * `n` is a constant once inlined, so the sums stay in registers. */
SKDISC_INLINE void skdisc_pair_strip(const skdisc_row_sum *row, int64_t start, int64_t stop,
                                     int64_t at, int n, float *__restrict sums,
                                     float *__restrict pairs) {
    const float *table = row->table + at;
    float sum[8] = {0}, pair[8] = {0};
    for (int64_t k = start; k < stop; k++) {
        const float *factors = table + row->ids[k] * row->stride;
        const float value = row->factors ? (float)row->factors[k] : 1;
        if (k + 64 < row->n_ahead) skdisc_prefetch(table + row->ids[k + 64] * row->stride);
        for (int j = 0; j < n; j++) {
            pair[j] += value * factors[j] * sum[j];
            sum[j] += value * factors[j];
        }
    }
    for (int j = 0; j < n; j++) sums[at + j] = sum[j], pairs[at + j] = pair[j];
}

static inline void skdisc_pair_row(const skdisc_row_sum *row, int64_t start, int64_t stop,
                                   float *sums, float *pairs) {
    int64_t at = 0;
    for (; at + 8 <= row->width; at += 8) skdisc_pair_strip(row, start, stop, at, 8, sums, pairs);
    for (; at + 4 <= row->width; at += 4) skdisc_pair_strip(row, start, stop, at, 4, sums, pairs);
    for (; at < row->width; at++) skdisc_pair_strip(row, start, stop, at, 1, sums, pairs);
}

/* `column` lists the rows that have the column, and its table holds their incoming gradients. */
SKDISC_INLINE void skdisc_pair_gradient_strip(const skdisc_row_sum *column, int64_t start,
                                              int64_t stop, int64_t at, int n, const float *sums,
                                              const float *factors, float *__restrict out) {
    float total[8] = {0};
    for (int64_t k = start; k < stop; k++) {
        const int64_t first = column->ids[k] * column->stride + at;
        const float value = (float)column->factors[k];
        for (int j = 0; j < n; j++)
            total[j] +=
                value * column->table[first + j] * (sums[first + j] - value * factors[at + j]);
    }
    for (int j = 0; j < n; j++) out[at + j] = total[j];
}

static inline void skdisc_pair_gradient(const skdisc_row_sum *column, int64_t start, int64_t stop,
                                        const float *sums, const float *factors, float *out) {
    int64_t at = 0;
    for (; at + 8 <= column->width; at += 8)
        skdisc_pair_gradient_strip(column, start, stop, at, 8, sums, factors, out);
    for (; at + 4 <= column->width; at += 4)
        skdisc_pair_gradient_strip(column, start, stop, at, 4, sums, factors, out);
    for (; at < column->width; at++)
        skdisc_pair_gradient_strip(column, start, stop, at, 1, sums, factors, out);
}

#endif
