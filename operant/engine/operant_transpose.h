/* Eight columns of eight worlds, from `i` on, into rows that are `length` apart. */
#ifndef OPERANT_TRANSPOSE_H
#define OPERANT_TRANSPOSE_H

#include <string.h>

#if defined(__AVX2__) && (defined(__clang__) || __GNUC__ >= 12)
#define OPERANT_TRANSPOSES 1
typedef float operant_eight __attribute__((vector_size(32)));
#define OPERANT_TRANSPOSE(name, type) \
    static inline void name(const type **columns, Py_ssize_t i, float *out, Py_ssize_t length) { \
        type __attribute__((vector_size(8 * sizeof(type)))) loaded; \
        operant_eight a[8], b[8]; \
        for (int k = 0; k < 8; k++) { \
            memcpy(&loaded, columns[k] + i, sizeof loaded); \
            a[k] = __builtin_convertvector(loaded, operant_eight); \
        } \
        for (int k = 0; k < 8; k += 2) { \
            b[k] = __builtin_shufflevector(a[k], a[k + 1], 0, 8, 1, 9, 4, 12, 5, 13); \
            b[k + 1] = __builtin_shufflevector(a[k], a[k + 1], 2, 10, 3, 11, 6, 14, 7, 15); \
        } \
        for (int k = 0; k < 8; k += 2) { \
            int from = (k & 4) + (k >> 1 & 1); \
            a[k] = __builtin_shufflevector(b[from], b[from + 2], 0, 1, 8, 9, 4, 5, 12, 13); \
            a[k + 1] = __builtin_shufflevector(b[from], b[from + 2], 2, 3, 10, 11, 6, 7, 14, 15); \
        } \
        for (int k = 0; k < 4; k++) { \
            b[0] = __builtin_shufflevector(a[k], a[k + 4], 0, 1, 2, 3, 8, 9, 10, 11); \
            b[1] = __builtin_shufflevector(a[k], a[k + 4], 4, 5, 6, 7, 12, 13, 14, 15); \
            memcpy(out + k * length, &b[0], 32); \
            memcpy(out + (k + 4) * length, &b[1], 32); \
        } \
    }
#else
#define OPERANT_TRANSPOSES 0
#define OPERANT_TRANSPOSE(name, type) \
    static inline void name(const type **columns, Py_ssize_t i, float *out, Py_ssize_t length) {}
#endif
OPERANT_TRANSPOSE(operant_transpose32, float)
OPERANT_TRANSPOSE(operant_transpose64, double)

#endif
