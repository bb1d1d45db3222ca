/* AdaGrad for eight float32 weights at once. It rounds exactly as `update` in updates.pxd. */
#ifndef SKDISC_ADAGRAD_H
#define SKDISC_ADAGRAD_H

#include "skdisc/_core/machine.h"

typedef struct {
    float floor, inverse_step, penalty, averaging;
    float *before, *gains; /* NULL unless steps are limited */
} skdisc_adagrad_step;

#if SKDISC_X86
#include <immintrin.h>

/* Takes a line from another core in one trip, where a read and then a write take two. */
#define skdisc_prefetch_to_write(address) __asm__ volatile("prefetchw (%0)" : : "r"(address))

/* gcc 9 lacks _mm256_loadu2_m128 and _mm256_storeu2_m128. */
SKDISC_TARGET_AVX2 SKDISC_INLINE __m256 skdisc_load_halves(const float *low, const float *high) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(high), 1);
}

SKDISC_TARGET_AVX2 SKDISC_INLINE void skdisc_store_halves(float *low, float *high, __m256 both) {
    _mm_storeu_ps(low, _mm256_castps256_ps128(both));
    _mm_storeu_ps(high, _mm256_extractf128_ps(both, 1));
}

SKDISC_TARGET_AVX2 SKDISC_INLINE void skdisc_transpose_halves(__m256 *r) {
    __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpacklo_ps(r[2], r[3]);
    __m256 c = _mm256_unpackhi_ps(r[0], r[1]), d = _mm256_unpackhi_ps(r[2], r[3]);
    r[0] = _mm256_shuffle_ps(a, b, 0x44), r[1] = _mm256_shuffle_ps(a, b, 0xEE);
    r[2] = _mm256_shuffle_ps(c, d, 0x44), r[3] = _mm256_shuffle_ps(c, d, 0xEE);
}

/* Each of `slots`, plus `offset`, points at the four slots of a weight. The arrays are padded to a
 * multiple of eight with copies of their last item. `values` and `scales` are NULL for ones.
 * If `limited`, it writes each weight's old value and promised gain, and returns the gains' sum with
 * the padding. */
SKDISC_TARGET_AVX2 SKDISC_INLINE float skdisc_adagrad_lanes(float *const *slots, int64_t offset,
                                                            int64_t n, const float *values,
                                                            const float *scales, float row_gradient,
                                                            skdisc_adagrad_step step, int limited) {
    const __m256 one = _mm256_set1_ps(1);
    __m256 total = _mm256_setzero_ps();
    for (int64_t k = 0; k < n; k += 8) {
        float *at[8];
        __m256 r[4], gradient = _mm256_set1_ps(row_gradient), scale = one;
        for (int j = 0; j < 8; j++) at[j] = slots[k + j] + offset;
        for (int j = 0; j < 4; j++) r[j] = skdisc_load_halves(at[j], at[j + 4]);
        if (values) gradient *= _mm256_loadu_ps(values + k), scale = _mm256_loadu_ps(scales + k);
        skdisc_transpose_halves(r);
        __m256 average = r[0], weight = r[1], squares = r[2], share = r[3];

        __m256 l2 = step.penalty * share;
        squares += gradient * gradient;
        __m256 norm = _mm256_sqrt_ps(squares + step.floor * scale * scale);
        __m256 inverse_step = step.inverse_step * scale * norm + l2;
        __m256 before = weight;
        weight -= (gradient + l2 * weight) / inverse_step;
        average += _mm256_min_ps(step.averaging * share, one) * (weight - average);

        r[0] = average, r[1] = weight, r[2] = squares;
        skdisc_transpose_halves(r);
        for (int j = 0; j < 4; j++) skdisc_store_halves(at[j], at[j + 4], r[j]);
        if (limited) { /* last, as the next row waits for the weights */
            __m256 gain = gradient * gradient / inverse_step;
            _mm256_storeu_ps(step.before + k, before), _mm256_storeu_ps(step.gains + k, gain);
            total += gain;
        }
    }
    if (!limited) return 0;
    __m128 half = _mm256_castps256_ps128(total) + _mm256_extractf128_ps(total, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

/* Rows of ones are compiled apart, with and without the limit. */
SKDISC_TARGET_AVX2 static float skdisc_adagrad_row(float *const *slots, int64_t offset, int64_t n,
                                                   const float *values, const float *scales,
                                                   float gradient, const skdisc_adagrad_step *step) {
    if (values)
        return skdisc_adagrad_lanes(slots, offset, n, values, scales, gradient, *step, !!step->gains);
    if (step->gains) return skdisc_adagrad_lanes(slots, offset, n, 0, 0, gradient, *step, 1);
    return skdisc_adagrad_lanes(slots, offset, n, 0, 0, gradient, *step, 0);
}
#else
#define skdisc_prefetch_to_write(address) skdisc_prefetch(address)
#define skdisc_adagrad_row(slots, offset, n, values, scales, gradient, step) 0.0f
#endif

#endif
