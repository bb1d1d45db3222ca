/* Transposes a tile of 32-bit items. Strides are in bytes. */
#ifndef SKDISC_TRANSPOSE_H
#define SKDISC_TRANSPOSE_H

#include <string.h>

#include "skdisc/_core/machine.h"

static inline void skdisc_transpose_portable(const char *from, int64_t from_stride, char *to,
                                             int64_t to_stride, int64_t n_rows, int64_t n_cols) {
    for (int64_t row = 0; row < n_rows; row++)
        for (int64_t col = 0; col < n_cols; col++)
            memcpy(to + col * to_stride + 4 * row, from + row * from_stride + 4 * col, 4);
}

#if SKDISC_X86
#include <immintrin.h>

/* n_rows is a multiple of 8 and n_cols one of 4. */
SKDISC_TARGET_AVX2 static void skdisc_transpose_avx2(const char *from, int64_t from_stride,
                                                     char *to, int64_t to_stride, int64_t n_rows,
                                                     int64_t n_cols) {
    for (int64_t row = 0; row < n_rows; row += 8)
        for (int64_t col = 0; col < n_cols; col += 4) {
            const char *in = from + row * from_stride + 4 * col;
            char *out = to + col * to_stride + 4 * row;
            __m256 r[4];
            for (int j = 0; j < 4; j++)
                r[j] = _mm256_insertf128_ps(
                    _mm256_castps128_ps256(_mm_loadu_ps((const float *)(in + j * from_stride))),
                    _mm_loadu_ps((const float *)(in + (j + 4) * from_stride)), 1);
            __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpacklo_ps(r[2], r[3]);
            __m256 c = _mm256_unpackhi_ps(r[0], r[1]), d = _mm256_unpackhi_ps(r[2], r[3]);
            _mm256_storeu_ps((float *)out, _mm256_shuffle_ps(a, b, 0x44));
            _mm256_storeu_ps((float *)(out + to_stride), _mm256_shuffle_ps(a, b, 0xEE));
            _mm256_storeu_ps((float *)(out + 2 * to_stride), _mm256_shuffle_ps(c, d, 0x44));
            _mm256_storeu_ps((float *)(out + 3 * to_stride), _mm256_shuffle_ps(c, d, 0xEE));
        }
}
#endif

static inline void skdisc_transpose(const void *source, int64_t from_stride, void *target,
                                    int64_t to_stride, int64_t n_rows, int64_t n_cols, int simd) {
    const char *from = (const char *)source;
    char *to = (char *)target;
    int64_t rows = 0, cols = 0;
#if SKDISC_X86
    if (simd >= SKDISC_AVX2) {
        rows = n_rows & ~7, cols = n_cols & ~3;
        skdisc_transpose_avx2(from, from_stride, to, to_stride, rows, cols);
    }
#endif
    skdisc_transpose_portable(from + 4 * cols, from_stride, to + cols * to_stride, to_stride, rows,
                              n_cols - cols);
    skdisc_transpose_portable(from + rows * from_stride, from_stride, to + 4 * rows, to_stride,
                              n_rows - rows, n_cols);
}

#endif
