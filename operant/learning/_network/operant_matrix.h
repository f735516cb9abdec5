/* The one matrix product behind every pass of a network.
 *
 * Each element of the result is summed on its own, in index order, with fused multiply-adds. So its bits depend
 * neither on the vector width nor on the other rows and columns.
 */
#ifndef OPERANT_MATRIX_H
#define OPERANT_MATRIX_H

#include "operant_maths.h"

/* A patch of the result stays in registers: 6 rows by OPERANT_VECTORS vectors. */
#if defined(OPERANT_LANES) /* a test of another CPU's shape */
#elif defined(__AVX512F__)
#include <immintrin.h>
#define OPERANT_LANES 16
#define OPERANT_VECTORS 4
#define OPERANT_VECTOR_FMA(x, y, z) _mm512_fmadd_ps(_mm512_set1_ps(x), y, z)
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define OPERANT_LANES 8
#define OPERANT_VECTORS 2
#define OPERANT_VECTOR_FMA(x, y, z) _mm256_fmadd_ps(_mm256_set1_ps(x), y, z)
#define OPERANT_IN_REGISTER(x) __asm__("" : "+x"(x)) /* or GCC loads it again for each row */
#elif defined(__aarch64__)
#include <arm_neon.h>
#define OPERANT_LANES 4
#define OPERANT_VECTORS 4
#define OPERANT_VECTOR_FMA(x, y, z) vfmaq_n_f32(z, y, x)
#else
#define OPERANT_LANES 4
#define OPERANT_VECTORS 2
#endif

typedef float operant_vector __attribute__((vector_size(4 * OPERANT_LANES)));
typedef float operant_stored __attribute__((vector_size(4 * OPERANT_LANES), aligned(4))); /* in an array of floats */
typedef int operant_bits __attribute__((vector_size(4 * OPERANT_LANES)));

#ifndef OPERANT_IN_REGISTER
#define OPERANT_IN_REGISTER(x)
#endif
#ifndef OPERANT_VECTOR_FMA
#define OPERANT_VECTOR_FMA(x, y, z) \
    ({ \
        operant_vector sum; \
        for (int lane = 0; lane < OPERANT_LANES; lane++) sum[lane] = operant_fma32(x, (y)[lane], (z)[lane]); \
        sum; \
    })
#endif

/* c = start + a b. Rows of b, c, start and gate are read and written in whole vectors, so their pitches
 * must leave room for that. */
typedef struct {
    Py_ssize_t rows, columns, depth;
    const float *a; /* element (i, k) is at i * a_row + k * a_step */
    Py_ssize_t a_row, a_step;
    const float *b;
    Py_ssize_t b_pitch;
    float *c;
    Py_ssize_t c_pitch;
    const float *start; /* null for zeros; with a pitch of 0 it is one row for all */
    Py_ssize_t start_pitch;
    int rectify;       /* negative results become 0, and NaN stays */
    const float *gate; /* null, or laid out as c: the result is 0 wherever this is not above 0 */
} operant_product;

#define OPERANT_EACH(r, v) \
    _Pragma("GCC unroll 8") for (int r = 0; r < rows; r++) _Pragma("GCC unroll 4") for (int v = 0; v < vectors; v++)
#define OPERANT_AT(matrix, pitch, r, v) (*(operant_stored *)((matrix) + (r) * (pitch) + (v) * OPERANT_LANES))

/* The patch whose corner is (i, j). Its size is known to the compiler. */
OPERANT_INLINE void operant_patch(const operant_product *p, Py_ssize_t i, Py_ssize_t j, int rows, int vectors) {
    const operant_vector zero = {0};
    const Py_ssize_t a_row = p->a_row, a_step = p->a_step, b_pitch = p->b_pitch, c_pitch = p->c_pitch;
    const float *a = p->a + i * a_row, *b = p->b + j;
    float *c = p->c + i * c_pitch + j;
    operant_vector sums[8][OPERANT_VECTORS];
    if (p->start) {
        const float *start = p->start + i * p->start_pitch + j;
        OPERANT_EACH(r, v) sums[r][v] = OPERANT_AT(start, p->start_pitch, r, v);
    } else {
        OPERANT_EACH(r, v) sums[r][v] = zero;
    }
    for (Py_ssize_t k = p->depth; k > 0; k--, a += a_step, b += b_pitch) {
        operant_vector row[OPERANT_VECTORS];
        _Pragma("GCC unroll 4") for (int v = 0; v < vectors; v++) {
            row[v] = OPERANT_AT(b, 0, 0, v);
            OPERANT_IN_REGISTER(row[v]);
        }
        OPERANT_EACH(r, v) sums[r][v] = OPERANT_VECTOR_FMA(a[r * a_row], row[v], sums[r][v]);
    }
    if (p->rectify) {
        OPERANT_EACH(r, v) sums[r][v] = (operant_vector)((operant_bits)sums[r][v] & ~(sums[r][v] < zero));
    }
    if (p->gate) {
        const float *gate = p->gate + i * c_pitch + j;
        OPERANT_EACH(r, v)
            sums[r][v] = (operant_vector)((operant_bits)sums[r][v] & (OPERANT_AT(gate, c_pitch, r, v) > zero));
    }
    OPERANT_EACH(r, v) OPERANT_AT(c, c_pitch, r, v) = sums[r][v];
}

/* All the rows, for some columns from j on. A single vector needs 8 rows to keep the CPU busy. */
OPERANT_INLINE void operant_strip(const operant_product *p, Py_ssize_t j, int vectors) {
    const int height = vectors == 1 ? 8 : 6;
    Py_ssize_t i = 0;
    for (; i + height <= p->rows; i += height) operant_patch(p, i, j, height, vectors);
    if (p->rows - i >= 4) {
        operant_patch(p, i, j, 4, vectors);
        i += 4;
    }
    if (p->rows - i == 3) operant_patch(p, i, j, 3, vectors);
    if (p->rows - i == 2) operant_patch(p, i, j, 2, vectors);
    if (p->rows - i == 1) operant_patch(p, i, j, 1, vectors);
}

static __attribute__((noinline, unused)) void operant_multiply(const operant_product *product) {
    const operant_product p = *product; /* a copy, which no store to c can change */
    Py_ssize_t j = 0;
    for (; p.columns - j > (OPERANT_VECTORS - 1) * OPERANT_LANES; j += OPERANT_VECTORS * OPERANT_LANES)
        operant_strip(&p, j, OPERANT_VECTORS);
#if OPERANT_VECTORS > 2
    if (p.columns - j > OPERANT_LANES) {
        operant_strip(&p, j, 2);
        j += 2 * OPERANT_LANES;
    }
#endif
    if (j < p.columns) operant_strip(&p, j, 1);
}

OPERANT_INLINE void operant_add_strip(float *total, const float *matrix, Py_ssize_t count, Py_ssize_t pitch,
                                      int vectors) {
    operant_vector sums[4];
    for (int v = 0; v < vectors; v++) sums[v] = OPERANT_AT(total, 0, 0, v);
    for (Py_ssize_t i = 0; i < count; i++)
        for (int v = 0; v < vectors; v++) sums[v] += OPERANT_AT(matrix, pitch, i, v);
    for (int v = 0; v < vectors; v++) OPERANT_AT(total, 0, 0, v) = sums[v];
}

/* Add the rows of a matrix to `total`, in order and in whole vectors. */
static inline void operant_add_rows(float *total, const float *matrix, Py_ssize_t rows, Py_ssize_t columns,
                                    Py_ssize_t pitch) {
    Py_ssize_t j = 0;
    for (; columns - j > 3 * OPERANT_LANES; j += 4 * OPERANT_LANES)
        operant_add_strip(total + j, matrix + j, rows, pitch, 4);
    for (; j < columns; j += OPERANT_LANES) operant_add_strip(total + j, matrix + j, rows, pitch, 1);
}

#endif
