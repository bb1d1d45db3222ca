/* Counts the edges at or below each of many float32 keys.
 *
 * The edges form a binary tree in level order, the Eytzinger layout (Khuong and Morin, 2017, "Array
 * layouts for comparison-based searching"). The root is node 1, node i has the children 2i and
 * 2i + 1, and unused nodes hold NaN, which no key reaches. For the edges 10, 20, 30, 40, 50:
 *
 *     node 1                     40
 *     nodes 2, 3          20             NaN
 *     nodes 4 to 7     10    30       50    NaN
 *     count           0  1  2  3     4  5
 *
 * Each step is node = 2 * node + (tree[node] <= key), and the count is node - 2**depth at the end.
 * The key 35 goes through the nodes 1, 2, 5 to 11, and 11 - 8 = 3 edges are at or below it.
 *
 * A vector of keys descends together, and the upper levels are read by permuting registers, so
 * there is no branch and no gather until level 7 (AVX-512) or level 6 (AVX2). A tree must be
 * followed by readable memory up to its 16th float, and the lengths of `keys` and `out` are n
 * rounded up to a multiple of 16.
 */
#ifndef SKDISC_TREE_SEARCH_H
#define SKDISC_TREE_SEARCH_H

#include "skdisc/_core/machine.h"

/* Enough to hide a trip to memory, even where most entries' trees are cached already. */
enum { SKDISC_TREES_AHEAD = 256 };

/* Where the caller will soon read and write 4 bytes an entry. Fetching those lines a few at a time
 * during a search lets their misses overlap with the trees'. */
typedef struct {
    const char *at[4];
} skdisc_streams;

SKDISC_INLINE void skdisc_fetch_streams(const skdisc_streams *streams, int i) {
    for (int j = 0; j < 4; j++) skdisc_prefetch(streams->at[j] + 4 * i);
}

SKDISC_INLINE const float *skdisc_tree(const float *trees, int depth, int32_t number) {
    return trees + ((int64_t)number << depth);
}

SKDISC_INLINE int32_t skdisc_descend(const float *tree, int depth, float key) {
    uint32_t node = 1;
    for (int level = 0; level < depth; level++) node = 2 * node + (tree[node] <= key);
    return (int32_t)(node - (1u << depth));
}

static void skdisc_search_portable(const float *tree, int depth, const float *keys, int n,
                                   int32_t base, int32_t missing, int32_t *out) {
    for (int i = 0; i < n; i += 8) {
        uint32_t node[8] = {1, 1, 1, 1, 1, 1, 1, 1};
        for (int level = 0; level < depth; level++)
            for (int j = 0; j < 8; j++) node[j] = 2 * node[j] + (tree[node[j]] <= keys[i + j]);
        for (int j = 0; j < 8; j++)
            out[i + j] =
                base + (keys[i + j] == keys[i + j] ? (int32_t)(node[j] - (1u << depth)) : missing);
    }
}

#if SKDISC_X86
#include <immintrin.h>

SKDISC_TARGET_AVX2 SKDISC_INLINE __m256 skdisc_pick16(const float *from, __m256i node) {
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(from), node),
                            _mm256_permutevar8x32_ps(_mm256_loadu_ps(from + 8), node),
                            _mm256_castsi256_ps(_mm256_slli_epi32(node, 28)));
}

SKDISC_TARGET_AVX2 static void skdisc_search_avx2(const float *tree, int depth, const float *keys,
                                                  int n, int32_t base, int32_t missing,
                                                  int32_t *out) {
    const __m256i shift = _mm256_set1_epi32(base - (1 << depth));
    const __m256i if_missing = _mm256_set1_epi32(base + missing);
    for (int i = 0; i < n; i += 16) {
        __m256 key[2] = {_mm256_loadu_ps(keys + i), _mm256_loadu_ps(keys + i + 8)};
        __m256i node[2] = {_mm256_set1_epi32(1), _mm256_set1_epi32(1)};
        for (int level = 0; level < depth; level++)
            for (int j = 0; j < 2; j++) {
                __m256 edge;
                if (level < 4)
                    edge = _mm256_permutevar8x32_ps(_mm256_loadu_ps(tree + (level == 3) * 8),
                                                    node[j]);
                else if (level == 4)
                    edge = skdisc_pick16(tree + 16, node[j]);
                else if (level == 5)
                    edge = _mm256_blendv_ps(skdisc_pick16(tree + 32, node[j]),
                                            skdisc_pick16(tree + 48, node[j]),
                                            _mm256_castsi256_ps(_mm256_slli_epi32(node[j], 27)));
                else
                    edge = _mm256_i32gather_ps(tree, node[j], 4);
                __m256i right = _mm256_castps_si256(_mm256_cmp_ps(edge, key[j], _CMP_LE_OQ));
                node[j] = _mm256_sub_epi32(_mm256_add_epi32(node[j], node[j]), right);
            }
        for (int j = 0; j < 2; j++) {
            __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(key[j], key[j], _CMP_UNORD_Q));
            __m256i id = _mm256_blendv_epi8(_mm256_add_epi32(node[j], shift), if_missing, is_nan);
            _mm256_storeu_si256((__m256i *)(out + i + 8 * j), id);
        }
    }
}

SKDISC_TARGET_AVX512 SKDISC_INLINE __m512 skdisc_pick32(const float *from, __m512i node) {
    return _mm512_permutex2var_ps(_mm512_loadu_ps(from), node, _mm512_loadu_ps(from + 16));
}

SKDISC_TARGET_AVX512 static void skdisc_search_avx512(const float *tree, int depth,
                                                      const float *keys, int n, int32_t base,
                                                      int32_t missing, int32_t *out) {
    const __m512i one = _mm512_set1_epi32(1), shift = _mm512_set1_epi32(base - (1 << depth));
    const __m512i if_missing = _mm512_set1_epi32(base + missing);
    const __m512 top = _mm512_loadu_ps(tree);
    for (int i = 0; i < n; i += 16) {
        __m512 key = _mm512_loadu_ps(keys + i), edge;
        __m512i node = one;
        for (int level = 0; level < depth; level++) {
            if (level < 4)
                edge = _mm512_permutexvar_ps(node, top);
            else if (level == 4)
                edge = _mm512_permutexvar_ps(node, _mm512_loadu_ps(tree + 16));
            else if (level == 5)
                edge = skdisc_pick32(tree + 32, node);
            else if (level == 6)
                edge = _mm512_mask_blend_ps(_mm512_test_epi32_mask(node, _mm512_set1_epi32(32)),
                                            skdisc_pick32(tree + 64, node),
                                            skdisc_pick32(tree + 96, node));
            else
                edge = _mm512_i32gather_ps(node, tree, 4);
            node = _mm512_add_epi32(node, node);
            node = _mm512_mask_add_epi32(node, _mm512_cmp_ps_mask(edge, key, _CMP_LE_OQ), node, one);
        }
        __mmask16 is_number = _mm512_cmp_ps_mask(key, key, _CMP_ORD_Q);
        _mm512_storeu_si512(out + i, _mm512_mask_add_epi32(if_missing, is_number, node, shift));
    }
}

/* A count needs no order, so a small tree is simply compared whole. */
SKDISC_TARGET_AVX2 SKDISC_INLINE void skdisc_count_avx2(const float *trees, int depth,
                                                        const int32_t *numbers, const float *keys,
                                                        int n, int32_t *out,
                                                        const skdisc_streams *streams) {
    for (int i = 0; i < n; i++) {
        const float *tree = skdisc_tree(trees, depth, numbers[i]);
        if (i % 16 == 0) skdisc_fetch_streams(streams, i);
        for (int j = 0; j < 1 << depth; j += 16)
            skdisc_prefetch(skdisc_tree(trees, depth, numbers[i + SKDISC_TREES_AHEAD]) + j);
        __m256 key = _mm256_set1_ps(keys[i]);
        uint32_t reached = 0;
        for (int j = 0; j < 1 << depth; j += 8)
            reached |= (uint32_t)_mm256_movemask_ps(
                           _mm256_cmp_ps(_mm256_loadu_ps(tree + j), key, _CMP_LE_OQ))
                       << j;
        out[i] = __builtin_popcount(reached);
    }
}

SKDISC_TARGET_AVX2 static void skdisc_search_each_avx2(const float *trees, int depth,
                                                       const int32_t *numbers, const float *keys,
                                                       int n, int32_t *out,
                                                       const skdisc_streams *streams) {
    if (depth == 3) skdisc_count_avx2(trees, 3, numbers, keys, n, out, streams);
    if (depth == 4) skdisc_count_avx2(trees, 4, numbers, keys, n, out, streams);
    if (depth == 5) skdisc_count_avx2(trees, 5, numbers, keys, n, out, streams);
}

SKDISC_TARGET_AVX512 SKDISC_INLINE void skdisc_count_avx512(const float *trees, int depth,
                                                            const int32_t *numbers,
                                                            const float *keys, int n, int32_t *out,
                                                            const skdisc_streams *streams) {
    for (int i = 0; i < n; i++) {
        const float *tree = skdisc_tree(trees, depth, numbers[i]);
        if (i % 16 == 0) skdisc_fetch_streams(streams, i);
        __m512 key = _mm512_set1_ps(keys[i]);
        int32_t count = 0;
        for (int j = 0; j < 1 << depth; j += 16) {
            skdisc_prefetch(skdisc_tree(trees, depth, numbers[i + SKDISC_TREES_AHEAD]) + j);
            count += __builtin_popcount(
                _mm512_cmp_ps_mask(key, _mm512_loadu_ps(tree + j), _CMP_GE_OQ));
        }
        out[i] = count;
    }
}

SKDISC_TARGET_AVX512 static void skdisc_search_each_avx512(const float *trees, int depth,
                                                           const int32_t *numbers,
                                                           const float *keys, int n, int32_t *out,
                                                           const skdisc_streams *streams) {
    if (depth == 4) skdisc_count_avx512(trees, 4, numbers, keys, n, out, streams);
    if (depth == 5) skdisc_count_avx512(trees, 5, numbers, keys, n, out, streams);
}
#endif

/* out[i] = the count for keys[i] in tree numbers[i]; 0 for NaN. The trees have one depth and lie
 * end to end. SKDISC_TREES_AHEAD more numbers follow, whose trees are only prefetched. */
static inline void skdisc_search_each(const float *trees, int depth, const int32_t *numbers,
                                      const float *keys, int n, int32_t *out,
                                      const skdisc_streams *streams, int simd) {
#if SKDISC_X86
    if (simd == SKDISC_AVX512 && depth >= 4 && depth <= 5) {
        skdisc_search_each_avx512(trees, depth, numbers, keys, n, out, streams);
        return;
    }
    if (simd >= SKDISC_AVX2 && depth >= 3 && depth <= 5) {
        skdisc_search_each_avx2(trees, depth, numbers, keys, n, out, streams);
        return;
    }
#endif
    for (int i = 0; i < n; i++) {
        skdisc_prefetch(skdisc_tree(trees, depth, numbers[i + SKDISC_TREES_AHEAD]));
        if (i % 16 == 0) skdisc_fetch_streams(streams, i);
        out[i] = 1;
    }
    for (int level = 0; level < depth; level++)
        for (int i = 0; i < n; i++)
            out[i] = 2 * out[i] + (skdisc_tree(trees, depth, numbers[i])[out[i]] <= keys[i]);
    for (int i = 0; i < n; i++) out[i] -= 1 << depth;
}

/* out[i] = base + the count for keys[i], or base + missing for NaN. */
static inline void skdisc_search(const float *tree, int depth, const float *keys, int n,
                                 int32_t base, int32_t missing, int32_t *out, int simd) {
#if SKDISC_X86
    if (simd == SKDISC_AVX512) {
        skdisc_search_avx512(tree, depth, keys, n, base, missing, out);
        return;
    }
    if (simd == SKDISC_AVX2) {
        skdisc_search_avx2(tree, depth, keys, n, base, missing, out);
        return;
    }
#endif
    skdisc_search_portable(tree, depth, keys, n, base, missing, out);
}

#endif
