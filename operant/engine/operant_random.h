/* A world's random stream: a 64-bit counter and a 64-bit key, both made from its seed.
 *
 * A draw is the SplitMix64 finalizer (Steele, Lea and Flood 2014; Stafford's constants) of the
 * counter, with the key mixed in halfway. Without the key, all worlds would walk one cycle
 * and a million long runs could overlap.
 *
 * The words are `unsigned long long` and not uint64_t: on Linux that type may alias the
 * Py_ssize_t strides of a memoryview, and a loop that draws would stay scalar.
 */
#ifndef OPERANT_RANDOM_H
#define OPERANT_RANDOM_H

#include "operant_maths.h"

typedef unsigned long long operant_word;

#define OPERANT_GOLDEN 0x9e3779b97f4a7c15ULL

OPERANT_INLINE operant_word operant_mix(operant_word z, operant_word key) {
    z = ((z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL) ^ key;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return z ^ z >> 31;
}

OPERANT_INLINE void operant_seed(operant_word seed, operant_word *counter, operant_word *key) {
    *counter = operant_mix(seed + OPERANT_GOLDEN, 0);
    *key = operant_mix(seed + 2 * OPERANT_GOLDEN, 0);
}

OPERANT_INLINE operant_word operant_draw(operant_word *counter, operant_word key) {
    return operant_mix(*counter += OPERANT_GOLDEN, key);
}

/* The top 52 bits as a number in [0, 1). */
OPERANT_INLINE double operant_unit(operant_word bits) {
    return operant_from_bits64(bits >> 12 | 0x3ff0000000000000ULL) - 1.0;
}

/* Box and Muller's transform, which has no rejection loop. */
OPERANT_INLINE double operant_normal(operant_word *counter, operant_word key) {
    double radius = operant_sqrt64(-2.0 * operant_log64(1.0 - operant_unit(operant_draw(counter, key))));
    return radius * operant_cos64(6.283185307179586 * operant_unit(operant_draw(counter, key)));
}

/* floor(bits * count / 2^64): a whole number below count, biased by less than 2^-32. */
OPERANT_INLINE uint32_t operant_below(operant_word bits, uint32_t count) {
    return ((bits >> 32) * count + ((bits & 0xffffffffULL) * count >> 32)) >> 32;
}

#endif
