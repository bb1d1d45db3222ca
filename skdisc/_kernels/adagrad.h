/* AdaGrad for four float32 weights at once. It rounds exactly as `update` in optimizers.pxd. */
#ifndef SKDISC_ADAGRAD_H
#define SKDISC_ADAGRAD_H

#include "machine.h"

typedef struct {
    float floor, stiffness, strength, averaging;
} skdisc_adagrad_step;

#if SKDISC_X86
#include <xmmintrin.h>

/* SSE is part of every x86-64 processor. Each of `slots` points at the four slots of a weight. */
SKDISC_INLINE void skdisc_adagrad_four(float **slots, const float *gradients, const float *scales,
                                       skdisc_adagrad_step step) {
    __m128 gradient = _mm_setr_ps(gradients[0], gradients[1], gradients[2], gradients[3]);
    __m128 scale = _mm_setr_ps(scales[0], scales[1], scales[2], scales[3]);
    __m128 average = _mm_loadu_ps(slots[0]), weight = _mm_loadu_ps(slots[1]);
    __m128 squares = _mm_loadu_ps(slots[2]), share = _mm_loadu_ps(slots[3]);
    _MM_TRANSPOSE4_PS(average, weight, squares, share);

    __m128 l2 = _mm_set1_ps(step.strength) * share;
    squares += gradient * gradient;
    __m128 norm = _mm_sqrt_ps(squares + _mm_set1_ps(step.floor) * scale * scale);
    weight -= (gradient + l2 * weight) / (_mm_set1_ps(step.stiffness) * scale * norm + l2);
    __m128 rate = _mm_min_ps(_mm_set1_ps(step.averaging) * share, _mm_set1_ps(1));
    average += rate * (weight - average);

    _MM_TRANSPOSE4_PS(average, weight, squares, share);
    _mm_storeu_ps(slots[0], average);
    _mm_storeu_ps(slots[1], weight);
    _mm_storeu_ps(slots[2], squares);
    _mm_storeu_ps(slots[3], share);
}
#else
#define skdisc_adagrad_four(slots, gradients, scales, step) ((void)0)
#endif

#endif
