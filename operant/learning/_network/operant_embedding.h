/* Embeddings: sums of chosen rows of a table. Each element is summed in the order of the rows, at any vector width. */
#ifndef OPERANT_EMBEDDING_H
#define OPERANT_EMBEDDING_H

#include "operant_matrix.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

/* Bit k is set where a[k] and b[k] differ. The count is at most 64. */
static inline unsigned long long operant_differing(const unsigned char *a, const unsigned char *b, Py_ssize_t count) {
    unsigned long long bits = 0;
    Py_ssize_t k = 0;
#if defined(__SSE2__)
    for (; k + 16 <= count; k += 16) {
        __m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(a + k)), _mm_loadu_si128((const void *)(b + k)));
        bits |= (unsigned long long)(_mm_movemask_epi8(same) ^ 0xffff) << k;
    }
#elif defined(__aarch64__)
    const uint8x16_t places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    for (; k + 16 <= count; k += 16) {
        uint8x16_t set = vbicq_u8(places, vceqq_u8(vld1q_u8(a + k), vld1q_u8(b + k)));
        bits |= (unsigned long long)(vaddv_u8(vget_low_u8(set)) | vaddv_u8(vget_high_u8(set)) << 8) << k;
    }
#endif
    for (; k < count; k++) bits |= (unsigned long long)(a[k] != b[k]) << k;
    return bits;
}

OPERANT_INLINE void operant_gather_strip(float *total, const float *start, const float *table, Py_ssize_t pitch,
                                         const int *chosen, int count, int vectors) {
    operant_vector sums[4];
    for (int v = 0; v < vectors; v++) sums[v] = OPERANT_AT(start, 0, 0, v);
    for (int k = 0; k < count; k++)
        for (int v = 0; v < vectors; v++) sums[v] += OPERANT_AT(table, pitch, chosen[k], v);
    for (int v = 0; v < vectors; v++) OPERANT_AT(total, 0, 0, v) = sums[v];
}

/* total = start + the chosen rows. The pitch is a multiple of 16, and all of it is summed. */
static inline void operant_gather(float *total, const float *start, const float *table, Py_ssize_t pitch,
                                  const int *chosen, int count) {
    Py_ssize_t j = 0;
    for (; j + 4 * OPERANT_LANES <= pitch; j += 4 * OPERANT_LANES)
        operant_gather_strip(total + j, start + j, table + j, pitch, chosen, count, 4);
    for (; j < pitch; j += OPERANT_LANES) operant_gather_strip(total + j, start + j, table + j, pitch, chosen, count, 1);
}

OPERANT_INLINE void operant_scatter_strip(const float *row, float *table, Py_ssize_t pitch, const int *chosen,
                                          int count, int vectors) {
    operant_vector added[4];
    for (int v = 0; v < vectors; v++) added[v] = OPERANT_AT(row, 0, 0, v);
    for (int k = 0; k < count; k++) {
        float *target = table + chosen[k] * pitch;
        for (int v = 0; v < vectors; v++) OPERANT_AT(target, 0, 0, v) += added[v];
    }
}

/* Add a row to each of the chosen rows. */
static inline void operant_scatter(const float *row, float *table, Py_ssize_t pitch, const int *chosen, int count) {
    Py_ssize_t j = 0;
    for (; j + 4 * OPERANT_LANES <= pitch; j += 4 * OPERANT_LANES)
        operant_scatter_strip(row + j, table + j, pitch, chosen, count, 4);
    for (; j < pitch; j += OPERANT_LANES) operant_scatter_strip(row + j, table + j, pitch, chosen, count, 1);
}

#endif
