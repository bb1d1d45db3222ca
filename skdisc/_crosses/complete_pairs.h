/* The columns of all pairs of a complete row, which has exactly one entry in each field.
 *
 * This is a second enumerator, kept for speed: such a row needs no grouping and no odometer, so its
 * pairs go in vectors. Its columns must equal those of crossing.pxd. For input columns a and b:
 *
 *     exact     origin + a * scale + b
 *     hashed    origin + ((mix64(mix64(a) ^ b) >> 32) * scale >> 32)
 *
 * SKDISC_MIX64 repeats the hash of hashing.pxd, for vectors. In the macros, `uint64s_t` and
 * `uint32s_t` are vectors with as many lanes, and `times32` multiplies the lanes' low halves. */
#ifndef SKDISC_COMPLETE_PAIRS_H
#define SKDISC_COMPLETE_PAIRS_H

#include <string.h>

#include "skdisc/_core/machine.h"
#include "skdisc/_core/transpose.h"

/* These match cross_tables.py. A call reads its table, and writes, up to SLACK items too far. */
enum { SKDISC_PAIRS_MAX_FIELDS = 256, SKDISC_PAIRS_SLACK = 8 };
enum { SKDISC_PAIRS_TILE = 16 };

#define SKDISC_MIX64(x)                           \
    x += 0x9E3779B97F4A7C15ULL;                   \
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;  \
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;  \
    x ^= x >> 31

#define SKDISC_DEFINE_PAIRS(name, target, uint64s_t, uint32s_t, times32, to_uint32)               \
    target static void name(const int32_t *row, int64_t n, const int64_t *table, int32_t *out) {  \
        const int64_t lanes = sizeof(uint64s_t) / 8, pitch = n * (n - 1) / 2 + SKDISC_PAIRS_SLACK; \
        const uint64s_t zero = {0};                                                               \
        int64_t i, j;                                                                             \
        uint64_t columns[SKDISC_PAIRS_MAX_FIELDS + SKDISC_PAIRS_SLACK];                          \
        for (i = 0; i < n; i++) columns[i] = (uint64_t)row[i];                                    \
        memset(columns + n, 0, 8 * SKDISC_PAIRS_SLACK);                                           \
        for (i = 1; i < n; table += n - i, out += n - i, i++) {                                   \
            const uint64s_t first = zero + columns[i - 1];                                        \
            uint64_t first_key = columns[i - 1];                                                  \
            SKDISC_MIX64(first_key);                                                              \
            for (j = 0; j < n - i; j += lanes) {                                                  \
                const uint64s_t second = *(const uint64s_t *)(columns + i + j);                   \
                const uint64s_t scale = *(const uint64s_t *)(table + pitch + j);                  \
                const uint64s_t hashed = *(const uint64s_t *)(table + 2 * pitch + j);             \
                uint64s_t origin = *(const uint64s_t *)(table + j), key, scaled;                  \
                uint32s_t result;                                                                 \
                key = second ^ first_key;                                                         \
                SKDISC_MIX64(key);                                                                \
                scaled = times32((hashed & (key >> 32)) | (~hashed & first), scale);              \
                origin += (hashed & (scaled >> 32)) | (~hashed & (scaled + second));              \
                result = to_uint32(origin);                                                       \
                memcpy(out + j, &result, sizeof result);                                          \
            }                                                                                     \
        }                                                                                         \
    }

/* A tile of rows, one in each lane, so that no lane is idle and a pair's rule is read once. */
#define SKDISC_DEFINE_TILE(name, target, uint64s_t, uint32s_t, times32, to_uint32)                \
    target static void name(int simd, const int32_t *rows, int64_t n, const int64_t *table,       \
                            int32_t *out, int64_t out_stride) {                                   \
        enum { LANES = sizeof(uint64s_t) / 8, TILE = SKDISC_PAIRS_TILE, MAX_PENDING = 64 };      \
        const int64_t n_pairs = n * (n - 1) / 2, pitch = n_pairs + SKDISC_PAIRS_SLACK;            \
        const uint64s_t zero = {0};                                                               \
        uint64_t columns[SKDISC_PAIRS_MAX_FIELDS][TILE];                                         \
        uint32_t pending[MAX_PENDING][TILE];                                                     \
        uint64s_t first_keys[TILE / LANES];                                                       \
        int64_t i, j, r, pair = 0, n_pending = 0;                                                 \
        for (r = 0; r < TILE; r++)                                                                \
            for (i = 0; i < n; i++) columns[i][r] = (uint64_t)rows[r * n + i];                    \
        for (i = 0; i + 1 < n; i++) {                                                             \
            const uint64s_t *first = (const uint64s_t *)columns[i];                               \
            for (r = 0; r < TILE / LANES; r++) {                                                  \
                first_keys[r] = first[r];                                                         \
                SKDISC_MIX64(first_keys[r]);                                                      \
            }                                                                                     \
            for (j = i + 1; j < n; j++) {                                                         \
                const uint64s_t *second = (const uint64s_t *)columns[j];                          \
                const uint64s_t origin = zero + (uint64_t)table[pair];                            \
                const uint64s_t scale = zero + (uint64_t)table[pitch + pair];                     \
                const int64_t hashed = table[2 * pitch + pair];                                   \
                for (r = 0; r < TILE / LANES; r++) {                                              \
                    uint64s_t key = second[r] ^ first_keys[r];                                    \
                    uint32s_t result;                                                             \
                    if (hashed) {                                                                 \
                        SKDISC_MIX64(key);                                                        \
                        key = times32(key >> 32, scale) >> 32;                                    \
                    } else {                                                                      \
                        key = times32(first[r], scale) + second[r];                               \
                    }                                                                             \
                    result = to_uint32(origin + key);                                             \
                    memcpy(pending[n_pending] + r * LANES, &result, sizeof result);               \
                }                                                                                 \
                pair++, n_pending++;                                                              \
                if (n_pending < MAX_PENDING && pair < n_pairs) continue;                         \
                skdisc_transpose(pending, 4 * TILE, out + pair - n_pending, 4 * out_stride,       \
                                 n_pending, TILE, simd);                                          \
                n_pending = 0;                                                                    \
            }                                                                                     \
        }                                                                                         \
    }

#define SKDISC_TIMES(a, b) ((a) * (b))
SKDISC_DEFINE_PAIRS(skdisc_pairs_portable, , uint64_t, uint32_t, SKDISC_TIMES, (uint32_t))
SKDISC_DEFINE_TILE(skdisc_tile_portable, , uint64_t, uint32_t, SKDISC_TIMES, (uint32_t))

#if SKDISC_X86
#include <immintrin.h>

typedef uint64_t skdisc_pairs_x4 __attribute__((vector_size(32), aligned(8), may_alias));
#define SKDISC_TIMES_X4(a, b) (skdisc_pairs_x4)_mm256_mul_epu32((__m256i)(a), (__m256i)(b))
#define SKDISC_TO_UINT32_X4(a) \
    _mm256_castsi256_si128(    \
        _mm256_permutevar8x32_epi32((__m256i)(a), _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0)))
SKDISC_DEFINE_PAIRS(skdisc_pairs_avx2, SKDISC_TARGET_AVX2, skdisc_pairs_x4, __m128i,
                    SKDISC_TIMES_X4, SKDISC_TO_UINT32_X4)
SKDISC_DEFINE_TILE(skdisc_tile_avx2, SKDISC_TARGET_AVX2, skdisc_pairs_x4, __m128i,
                   SKDISC_TIMES_X4, SKDISC_TO_UINT32_X4)

typedef uint64_t skdisc_pairs_x8 __attribute__((vector_size(64), aligned(8), may_alias));
#define SKDISC_TIMES_X8(a, b) (skdisc_pairs_x8)_mm512_mul_epu32((__m512i)(a), (__m512i)(b))
#define SKDISC_TO_UINT32_X8(a) _mm512_cvtepi64_epi32((__m512i)(a))
SKDISC_DEFINE_PAIRS(skdisc_pairs_avx512, SKDISC_TARGET_AVX512, skdisc_pairs_x8, __m256i,
                    SKDISC_TIMES_X8, SKDISC_TO_UINT32_X8)
SKDISC_DEFINE_TILE(skdisc_tile_avx512, SKDISC_TARGET_AVX512, skdisc_pairs_x8, __m256i,
                   SKDISC_TIMES_X8, SKDISC_TO_UINT32_X8)
#endif

static inline void skdisc_complete_pairs(int instruction_set, const int32_t *row, int64_t n,
                                         const int64_t *table, int32_t *out) {
#if SKDISC_X86
    if (instruction_set == SKDISC_AVX512)
        skdisc_pairs_avx512(row, n, table, out);
    else if (instruction_set == SKDISC_AVX2)
        skdisc_pairs_avx2(row, n, table, out);
    else
#endif
        skdisc_pairs_portable(row, n, table, out);
}

/* The same for SKDISC_PAIRS_TILE rows that follow each other. It writes nothing too far. */
static inline void skdisc_complete_tile(int simd, const int32_t *rows, int64_t n,
                                        const int64_t *table, int32_t *out, int64_t out_stride) {
#if SKDISC_X86
    if (simd == SKDISC_AVX512)
        skdisc_tile_avx512(simd, rows, n, table, out, out_stride);
    else if (simd == SKDISC_AVX2)
        skdisc_tile_avx2(simd, rows, n, table, out, out_stride);
    else
#endif
        skdisc_tile_portable(simd, rows, n, table, out, out_stride);
}

#endif
