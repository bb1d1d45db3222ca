/* A pass over the rows of a problem with many classes, eight at a time and in float32.

   Every instruction set does the same operations in the same order, so all give the same bits. */
#ifndef SKDISC_CLASS_SUMS_H
#define SKDISC_CLASS_SUMS_H

#include "skdisc/_core/machine.h"

typedef struct {
    int n_outputs; /* a multiple of 8 */
    const float *gradients, *probabilities;
    const double *weights; /* NULL for ones */
    float *changes;
    const float *steps; /* cells x outputs */
    float *sums;        /* for each cell, its gradients and then its Hessians */
} skdisc_class_pass;

#if defined(__GNUC__)
typedef float skdisc_eight __attribute__((vector_size(32), aligned(4), may_alias));
#define SKDISC_EIGHT(address) (*(skdisc_eight *)(address))
#define SKDISC_LANES(statement) statement
#define SKDISC_LANE(vector) vector
#else
typedef float skdisc_eight[8];
#define SKDISC_EIGHT(address) (address)[lane]
#define SKDISC_LANES(statement) for (int lane = 0; lane < 8; lane++) statement
#define SKDISC_LANE(vector) vector[lane]
#endif

/* `stepped` has each row's cell in the block whose steps are applied, and `summed` in the one
   that is summed. They start at row `first`, and either may be NULL. */
SKDISC_INLINE void skdisc_class_rows(skdisc_class_pass at, int n, const uint32_t *stepped,
                                     const uint32_t *summed, int64_t first, int64_t n_rows) {
    for (int64_t i = 0; i < n_rows; i++) {
        const int64_t row = first + i;
        float *u = at.changes + row * n;
        if (stepped) {
            const float *steps = at.steps + (int64_t)stepped[i] * n;
            for (int k = 0; k < n; k += 8)
                SKDISC_LANES(SKDISC_EIGHT(u + k) += SKDISC_EIGHT(steps + k));
        }
        if (!summed) continue;
        const float *g = at.gradients + row * n, *p = at.probabilities + row * n;
        const float weight = at.weights ? (float)at.weights[row] : 1;
        skdisc_eight dot = {0};
        for (int k = 0; k < n; k += 8)
            SKDISC_LANES(SKDISC_LANE(dot) += SKDISC_EIGHT(p + k) * SKDISC_EIGHT(u + k));
        const float mean =
            ((dot[0] + dot[4]) + (dot[2] + dot[6])) + ((dot[1] + dot[5]) + (dot[3] + dot[7]));
        float *cell = at.sums + 2 * (int64_t)summed[i] * n;
        for (int k = 0; k < n; k += 8) {
            skdisc_eight h;
            SKDISC_LANES(SKDISC_LANE(h) = weight * SKDISC_EIGHT(p + k));
            SKDISC_LANES(SKDISC_EIGHT(cell + k) +=
                         SKDISC_EIGHT(g + k) + SKDISC_LANE(h) * (SKDISC_EIGHT(u + k) - mean));
            SKDISC_LANES(SKDISC_EIGHT(cell + n + k) +=
                         SKDISC_LANE(h) * (1.0000001f - SKDISC_EIGHT(p + k)));
        }
    }
}

/* Add each of some rows of `width` floats, a multiple of 8, to the row of `sums` at its key. */
SKDISC_INLINE void skdisc_add_rows_of(int width, float *sums, const int64_t *keys,
                                      const float *rows, int n_rows) {
    for (int i = 0; i < n_rows; i++) {
        float *cell = sums + keys[i] * width;
        for (int k = 0; k < width; k += 8)
            SKDISC_LANES(SKDISC_EIGHT(cell + k) += SKDISC_EIGHT(rows + (int64_t)i * width + k));
    }
}

/* A constant width unrolls the inner loops. */
#define SKDISC_CLASS_KERNELS(target, suffix)                                                   \
    target static inline void skdisc_pass_classes_##suffix(                                    \
        skdisc_class_pass at, const uint32_t *stepped, const uint32_t *summed, int64_t first,  \
        int64_t n_rows) {                                                                      \
        if (at.n_outputs == 8) skdisc_class_rows(at, 8, stepped, summed, first, n_rows);       \
        else if (at.n_outputs == 16) skdisc_class_rows(at, 16, stepped, summed, first, n_rows); \
        else skdisc_class_rows(at, at.n_outputs, stepped, summed, first, n_rows);              \
    }                                                                                          \
    target static inline void skdisc_add_rows_##suffix(                                        \
        int width, float *sums, const int64_t *keys, const float *rows, int n_rows) {          \
        if (width == 8) skdisc_add_rows_of(8, sums, keys, rows, n_rows);                       \
        else if (width == 16) skdisc_add_rows_of(16, sums, keys, rows, n_rows);                \
        else skdisc_add_rows_of(width, sums, keys, rows, n_rows);                              \
    }

SKDISC_CLASS_KERNELS(, portable)
#if SKDISC_X86
SKDISC_CLASS_KERNELS(SKDISC_TARGET_AVX2, avx2)
#define SKDISC_BEST(name, simd) ((simd) >= SKDISC_AVX2 ? name##_avx2 : name##_portable)
#else
#define SKDISC_BEST(name, simd) name##_portable
#endif
#define skdisc_pass_classes(simd, ...) SKDISC_BEST(skdisc_pass_classes, simd)(__VA_ARGS__)
#define skdisc_add_rows(simd, ...) SKDISC_BEST(skdisc_add_rows, simd)(__VA_ARGS__)

#endif
