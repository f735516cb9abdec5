/* Columns that are indexed by world, into rows that are `length` apart. */
#ifndef OPERANT_TRANSPOSE_H
#define OPERANT_TRANSPOSE_H

#include <string.h>

/* Eight columns of eight worlds, from `i` on. */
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

/* Sixteen worlds of `count` columns of bytes, at least two, which are `pitch` apart. */
#if defined(__clang__) || __GNUC__ >= 12
#define OPERANT_TRANSPOSES_BYTES 1
typedef char operant_sixteen __attribute__((vector_size(16)));

/* Strips of `width` columns, a power of two. Each round of perfect shuffles moves one bit of a byte's index. */
static inline __attribute__((always_inline)) void operant_byte_strips(
    const char *data, Py_ssize_t pitch, Py_ssize_t count, char *out, Py_ssize_t length, const int width) {
    operant_sixteen a[16], b[16];
    for (Py_ssize_t next = 0; next < count; next += width) {
        Py_ssize_t first = next < count - width ? next : count - width; /* the last strip may overlap */
        _Pragma("GCC unroll 16") for (int k = 0; k < width; k++) memcpy(&a[k], data + (first + k) * pitch, 16);
        _Pragma("GCC unroll 4") for (int round = 0; round < __builtin_ctz(width); round++) {
            _Pragma("GCC unroll 8") for (int k = 0; k < width / 2; k++) {
                operant_sixteen x = a[k], y = a[k + width / 2];
                b[2 * k] = __builtin_shufflevector(x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
                b[2 * k + 1] =
                    __builtin_shufflevector(x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
            }
            _Pragma("GCC unroll 16") for (int k = 0; k < width; k++) a[k] = b[k];
        }
        _Pragma("GCC unroll 16") for (int k = 0; k < 16; k++)
            memcpy(out + k * length + first, (const char *)a + k * width, width);
    }
}

static inline void operant_transpose_bytes(const char *data, Py_ssize_t pitch, Py_ssize_t count, char *out,
                                           Py_ssize_t length) {
    if (count >= 16) operant_byte_strips(data, pitch, count, out, length, 16);
    else if (count >= 8) operant_byte_strips(data, pitch, count, out, length, 8);
    else if (count >= 4) operant_byte_strips(data, pitch, count, out, length, 4);
    else operant_byte_strips(data, pitch, count, out, length, 2);
}
#else
#define OPERANT_TRANSPOSES_BYTES 0
static inline void operant_transpose_bytes(const char *data, Py_ssize_t pitch, Py_ssize_t count, char *out,
                                           Py_ssize_t length) {}
#endif

#endif
