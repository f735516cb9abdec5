/* Resets whose random numbers are drawn ahead, for a vector of worlds at a time. _build/drawn_resets.py writes
 * them into a kernel's C, and the engine finds them there. */
#ifndef OPERANT_RESETS_H
#define OPERANT_RESETS_H

#include "operant_random.h"

#define OPERANT_RESET_BLOCK 64 /* worlds that are drawn for at once */
#define OPERANT_RESET_WORDS 32 /* the most that a reset may take from its stream */

/* The name changes with anything here that a compiled kernel relies on, so that older ones keep their plain reset. */
#define OPERANT_RESETS_NAME "operant_drawn_resets_1"
#define OPERANT_RESETS operant_drawn_resets_1

/* `drawn` is indexed [word, world of the block]. */
typedef struct {
    void *plain;       /* the hook that this stands in for, or null at the end of a module's list */
    const char *words; /* how each is used: 'u' by uniform, 'i' by integer, and "nm" by normal */
    void (*reset)(void *kernel, const Py_ssize_t *rows, int count, const operant_word *drawn);
} operant_drawn_reset;

/* What Kernel's methods of these names do once they have drawn. */
OPERANT_INLINE double operant_drawn_uniform(operant_word drawn, double low, double high) {
    return operant_fma64(high - low, operant_from_bits64(drawn), low);
}

OPERANT_INLINE double operant_drawn_normal(operant_word drawn, double mean, double deviation) {
    return mean + deviation * operant_from_bits64(drawn);
}

OPERANT_INLINE int operant_drawn_integer(operant_word drawn, int low, int high) {
    return (int)((unsigned)low + operant_below(drawn, high > low ? (unsigned)high - (unsigned)low : 0));
}

#if defined(__AVX2__) && (defined(__clang__) || __GNUC__ >= 12)
#define OPERANT_STREAM(k) (*(operant_stream *)(streams + 2 * rows[k < count ? k : count - 1]))
#define OPERANT_TWO_STREAMS(j, k) __builtin_shufflevector(OPERANT_STREAM(j), OPERANT_STREAM(k), 0, 1, 2, 3)
#ifdef __AVX512F__
#define OPERANT_DRAW_LANES 8
#define OPERANT_STREAMS(k) \
    __builtin_shufflevector(OPERANT_TWO_STREAMS(k, k + 2), OPERANT_TWO_STREAMS(k + 4, k + 6), 0, 1, 2, 3, 4, 5, 6, 7)
#define OPERANT_EVEN 0, 8, 2, 10, 4, 12, 6, 14
#define OPERANT_ODD 1, 9, 3, 11, 5, 13, 7, 15
#else
#define OPERANT_DRAW_LANES 4
#define OPERANT_STREAMS(k) OPERANT_TWO_STREAMS(k, k + 2)
#define OPERANT_EVEN 0, 4, 2, 6
#define OPERANT_ODD 1, 5, 3, 7
#endif
typedef operant_word operant_stream __attribute__((vector_size(16), aligned(8)));
typedef operant_word operant_words __attribute__((vector_size(8 * OPERANT_DRAW_LANES), aligned(8)));
typedef double operant_doubles __attribute__((vector_size(8 * OPERANT_DRAW_LANES)));

/* For a vector of worlds, in which the last of `count` fills any spare lanes. Streams move whole, with plain loads
 * and stores, since gathers and scatters cost more than the draws save. */
OPERANT_INLINE void operant_draw_lanes(operant_word *streams, const Py_ssize_t *rows, int count, const char *words,
                                       operant_word *drawn) {
    operant_words even = OPERANT_STREAMS(0), odd = OPERANT_STREAMS(1);
    operant_words a = __builtin_shufflevector(even, odd, OPERANT_EVEN);
    operant_words b = __builtin_shufflevector(even, odd, OPERANT_ODD);
    for (; *words; words++, drawn += OPERANT_RESET_BLOCK) {
        operant_words bits = a + b;
        if (*words == 'u') bits = (operant_words)((operant_doubles)OPERANT_ONE_TO_TWO(bits) - 1.0);
        *(operant_words *)drawn = bits;
        OPERANT_ADVANCE(a, b, a, b);
    }
    even = __builtin_shufflevector(a, b, OPERANT_EVEN), odd = __builtin_shufflevector(a, b, OPERANT_ODD);
#define OPERANT_STORE(k) \
    OPERANT_STREAM(k) = __builtin_shufflevector(even, even, k, k + 1), \
    OPERANT_STREAM(k + 1) = __builtin_shufflevector(odd, odd, k, k + 1)
    OPERANT_STORE(0), OPERANT_STORE(2);
#if OPERANT_DRAW_LANES == 8
    OPERANT_STORE(4), OPERANT_STORE(6);
#endif
}
#else
#define OPERANT_DRAW_LANES 1
OPERANT_INLINE void operant_draw_lanes(operant_word *streams, const Py_ssize_t *rows, int count, const char *words,
                                       operant_word *drawn) {
    for (; *words; words++, drawn += OPERANT_RESET_BLOCK) {
        operant_word bits = operant_draw(streams + 2 * rows[0]);
        *drawn = *words == 'u' ? operant_to_bits64(operant_unit(bits)) : bits;
    }
}
#endif

/* Reset the worlds in `rows`, which all differ. */
static inline void operant_reset_drawn(const operant_drawn_reset *reset, void *kernel, operant_word *streams,
                                       const Py_ssize_t *rows, int count) {
    operant_word drawn[OPERANT_RESET_WORDS * OPERANT_RESET_BLOCK] __attribute__((aligned(64)));
    for (; count > 0; count -= OPERANT_RESET_BLOCK, rows += OPERANT_RESET_BLOCK) {
        int k, size = count < OPERANT_RESET_BLOCK ? count : OPERANT_RESET_BLOCK;
        for (k = 0; k < size; k += OPERANT_DRAW_LANES)
            operant_draw_lanes(streams, rows + k, size - k, reset->words, drawn + k);
        for (int word = 0; reset->words[word]; word++) {
            operant_word *first = drawn + word * OPERANT_RESET_BLOCK, *second = first + OPERANT_RESET_BLOCK;
            if (reset->words[word] != 'n') continue;
            for (int j = 0; j < k; j++) first[j] = operant_to_bits64(operant_to_normal(first[j], second[j]));
        }
        reset->reset(kernel, rows, size, drawn);
    }
}

#endif
