/* A world's random stream: xoroshiro128+ (Blackman and Vigna 2018), seeded through SplitMix64
 * (Steele, Lea and Flood 2014). It needs no 64-bit multiply, so it vectorizes on every CPU, and
 * its period is long enough that no two worlds overlap. Its lowest bits are weak and go unused.
 *
 * The words are `unsigned long long` and not uint64_t: on Linux that type may alias the
 * Py_ssize_t strides of a memoryview, and a loop that draws would stay scalar.
 */
#ifndef OPERANT_RANDOM_H
#define OPERANT_RANDOM_H

#include "operant_maths.h"

typedef unsigned long long operant_word;

/* Output number `index` of SplitMix64 from `seed`. */
OPERANT_INLINE operant_word operant_hash(operant_word seed, operant_word index) {
    operant_word z = seed + (index + 1) * 0x9e3779b97f4a7c15ULL;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return z ^ z >> 31;
}

OPERANT_INLINE void operant_seed(operant_word seed, operant_word *stream) {
    stream[0] = operant_hash(seed, 0);
    stream[1] = operant_hash(seed, 1);
}

/* These two serve words and vectors of words alike. */
#define OPERANT_ADVANCE(a, b, next_a, next_b) do { \
    __typeof__(a) mixed = a ^ b; \
    next_a = (a << 24 | a >> 40) ^ mixed ^ mixed << 16; \
    next_b = mixed << 37 | mixed >> 27; \
} while (0)
#define OPERANT_ONE_TO_TWO(bits) (bits >> 12 | 0x3ff0000000000000ULL)

OPERANT_INLINE operant_word operant_draw(operant_word *stream) {
    operant_word a = stream[0], b = stream[1];
    OPERANT_ADVANCE(a, b, stream[0], stream[1]);
    return a + b;
}

/* The top 52 bits as a number in [0, 1). */
OPERANT_INLINE double operant_unit(operant_word bits) {
    return operant_from_bits64(OPERANT_ONE_TO_TWO(bits)) - 1.0;
}

/* A standard normal from two draws: Box and Muller's transform, which has no rejection loop. */
OPERANT_INLINE double operant_to_normal(operant_word first, operant_word second) {
    double radius = operant_sqrt64(-2.0 * operant_log64(1.0 - operant_unit(first)));
    return radius * operant_cos64(6.283185307179586 * operant_unit(second));
}

OPERANT_INLINE double operant_normal(operant_word *stream) {
    operant_word first = operant_draw(stream);
    return operant_to_normal(first, operant_draw(stream));
}

/* floor(bits * count / 2^64): a whole number below count, biased by less than 2^-32. */
OPERANT_INLINE uint32_t operant_below(operant_word bits, uint32_t count) {
    return ((bits >> 32) * count + ((bits & 0xffffffffULL) * count >> 32)) >> 32;
}

#endif
