/* From bytes that are flags to the places of those that are set. Few modules include this, since its intrinsics take
 * longer to parse than most of them do. */
#ifndef OPERANT_FLAGS_H
#define OPERANT_FLAGS_H

#include "operant_system.h"
#ifdef __AVX512BW__
#include <immintrin.h>
#endif

/* One bit for each of n <= 64 bytes, set where the byte is not zero. */
static inline uint64_t operant_pack(const unsigned char *flags, Py_ssize_t n) {
#if defined(__AVX512BW__)
    __m512i bytes = _mm512_maskz_loadu_epi8(n < 64 ? ((uint64_t)1 << n) - 1 : ~(uint64_t)0, flags);
    return _mm512_test_epi8_mask(bytes, bytes);
#else
    uint64_t bits = 0;
    Py_ssize_t k = 0;
#ifdef __SSE2__
    for (; k + 16 <= n; k += 16) {
        __m128i zero = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(flags + k)), _mm_setzero_si128());
        bits |= (uint64_t)(_mm_movemask_epi8(zero) ^ 0xffff) << k;
    }
#elif defined(__aarch64__)
    /* NEON cannot gather a bit from each byte. So each byte becomes its own bit, and a product adds up eight. */
    typedef unsigned char sixteen __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t two __attribute__((vector_size(16)));
    const sixteen places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    for (; k + 16 <= n; k += 16) {
        two set = (two)((sixteen)(*(const sixteen *)(flags + k) != 0) & places);
        bits |= (set[0] * 0x0101010101010101 >> 56 | set[1] * 0x0101010101010101 >> 56 << 8) << k;
    }
#endif
    for (; k < n; k++) bits |= (uint64_t)(flags[k] != 0) << k;
    return bits;
#endif
}

/* Writes base + k for each set bit k, and returns how many. It may write up to 8 entries more:
 * filling in several at a time, wanted or not, costs less than a mispredicted branch. */
static inline int operant_list_bits(uint64_t bits, Py_ssize_t base, Py_ssize_t *rows) {
    int count = __builtin_popcountll(bits);
#if defined(__AVX512VBMI2__)
    const long long each = 0x0808080808080808, first = 0x0706050403020100;
    __m512i places = _mm512_maskz_compress_epi8(bits, _mm512_set_epi64(
        first + 7 * each, first + 6 * each, first + 5 * each, first + 4 * each, first + 3 * each,
        first + 2 * each, first + each, first));
    int k = 0;
    do {
        __m512i wide = _mm512_cvtepu8_epi64(_mm512_castsi512_si128(places));
        _mm512_storeu_si512(rows + k, _mm512_add_epi64(wide, _mm512_set1_epi64(base)));
        places = _mm512_alignr_epi64(places, places, 1);
    } while ((k += 8) < count);
#else
    for (; bits; rows += 6)
        for (int k = 0; k < 6; k++, bits &= bits - 1) {
            operant_stay_scalar();
#ifdef __BMI__
            rows[k] = base + __builtin_ia32_tzcnt_u64(bits); /* which is defined for zero */
#else
            rows[k] = base + __builtin_ctzll(bits | (uint64_t)1 << 63);
#endif
        }
#endif
    return count;
}

#endif
