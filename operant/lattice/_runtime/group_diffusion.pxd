# Diffusion in several worlds at once, one in each lane of a vector. All of it is inline.
#
# A stencil along cells pays for masks, unaligned loads and each distance at which a neighbour may lie. Along
# worlds, a neighbour is one aligned load, which more than pays for transposing a small field there and back.
# The arithmetic is that of `ScalarDiffusion.apply`, in the same order, so the bits are the same.
#
# Only lattice_kernel.pyx cimports this, since <immintrin.h> is slow to compile. Its own .pxd file defines GROUP.

cdef extern from * nogil:
    """
    #include <math.h>
    #include <stdint.h>
    #include <string.h>
    #ifdef __SSE2__
    #include <immintrin.h>
    #endif

    #define OPERANT_FOUR(n, a, b, c, d) a + n, b + n, c + n, d + n
    #if defined(__AVX512F__)
    #define OPERANT_EACH_FOUR(...) \\
        __VA_ARGS__, OPERANT_FOUR(4, __VA_ARGS__), OPERANT_FOUR(8, __VA_ARGS__), OPERANT_FOUR(12, __VA_ARGS__)
    #define OPERANT_X86(name) _mm512_##name##_ps
    #elif defined(__AVX__)
    #define OPERANT_EACH_FOUR(...) __VA_ARGS__, OPERANT_FOUR(4, __VA_ARGS__)
    #define OPERANT_X86(name) _mm256_##name##_ps
    #else
    #define OPERANT_EACH_FOUR(...) __VA_ARGS__
    #define OPERANT_X86(name) _mm_##name##_ps
    #endif

    typedef float operant_group __attribute__((vector_size(4 * OPERANT_GROUP), may_alias));
    typedef int operant_group_bits __attribute__((vector_size(4 * OPERANT_GROUP)));
    #ifdef __clang__
    #define OPERANT_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
    #else
    #define OPERANT_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (operant_group_bits){__VA_ARGS__})
    #endif
    /* Unrolled, so that a block stays in registers. */
    #define OPERANT_FOR(k, count, step) _Pragma("GCC unroll 16") for (int k = 0; k < (count); k += (step))

    static inline __attribute__((always_inline)) void operant_transpose_group(operant_group *v) {
        enum { N = OPERANT_GROUP };
        operant_group t[N];
        OPERANT_FOR(k, N, 2) {
            t[k] = OPERANT_SHUFFLE(v[k], v[k + 1], OPERANT_EACH_FOUR(0, N, 1, N + 1));
            t[k + 1] = OPERANT_SHUFFLE(v[k], v[k + 1], OPERANT_EACH_FOUR(2, N + 2, 3, N + 3));
        }
        OPERANT_FOR(k, N, 2) {
            int from = (k & ~3) + (k >> 1 & 1);
            v[k] = OPERANT_SHUFFLE(t[from], t[from + 2], OPERANT_EACH_FOUR(0, 1, N, N + 1));
            v[k + 1] = OPERANT_SHUFFLE(t[from], t[from + 2], OPERANT_EACH_FOUR(2, 3, N + 2, N + 3));
        }
        /* Each square of four by four is now transposed, and the squares change places. */
    #if OPERANT_GROUP == 8
        OPERANT_FOR(k, 4, 1) {
            operant_group a = v[k], b = v[k + 4];
            v[k] = OPERANT_SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
            v[k + 4] = OPERANT_SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
        }
    #elif OPERANT_GROUP == 16
        OPERANT_FOR(round, 2, 1) {
            OPERANT_FOR(k, 8, 1) {
                operant_group a = v[k + (k & 4)], b = v[k + (k & 4) + 4];
                t[k] = OPERANT_SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27);
                t[k + 8] = OPERANT_SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31);
            }
            OPERANT_FOR(k, N, 1) v[k] = t[k];
        }
    #endif
    }

    /* As `maximum` and `minimum`: an x that is NaN stays. */
    #ifdef __SSE2__
    #define operant_group_maximum(x, y) OPERANT_X86(max)(y, x)
    #define operant_group_minimum(x, y) OPERANT_X86(min)(y, x)
    #else
    static inline operant_group operant_group_choose(operant_group_bits first, operant_group a, operant_group b) {
        return (operant_group)((first & (operant_group_bits)a) | (~first & (operant_group_bits)b));
    }
    #define operant_group_maximum(x, y) operant_group_choose((y) > (x), y, x)
    #define operant_group_minimum(x, y) operant_group_choose((y) < (x), y, x)
    #endif

    /* Loads limit this, so one brings four places. The empty statement keeps the compiler from splitting it. */
    static inline void operant_add_four(operant_group *totals, const char *old, const unsigned short *places) {
        uint64_t four = places[0] | (uint64_t)places[1] << 16 | (uint64_t)places[2] << 32 | (uint64_t)places[3] << 48;
        OPERANT_FOR(k, 4, 1) {
            __asm__("" : "+r"(four));
            totals[k] += *(const operant_group *)(old + 8 * (four & 0xffff));
            four >>= 16;
        }
    }

    typedef struct {
        float *data;
        Py_ssize_t cells, degree;
        const unsigned short *neighbours;
        const float *kept;
        float rate, factor, low, high;
        const int *source_ranks;
        const float *source_values;
        Py_ssize_t num_sources;
    } operant_diffusion;

    static inline void operant_diffuse_group(const operant_diffusion *given, const Py_ssize_t *worlds, int count,
                                             void *scratch) {
        enum { N = OPERANT_GROUP };
        const operant_diffusion d = *given;
        const operant_group zero = {0};
        const Py_ssize_t last = d.cells - N; /* the last block may overlap the one before it */
        operant_group v[N], *old = scratch;
        float *rows[N];
        for (int j = 0; j < N; j++) rows[j] = d.data + worlds[j < count ? j : 0] * d.cells;
        for (Py_ssize_t block = 0; block < d.cells; block += N) {
            Py_ssize_t c = block < last ? block : last;
            OPERANT_FOR(j, N, 1) memcpy(&v[j], rows[j] + c, sizeof zero);
            operant_transpose_group(v);
            OPERANT_FOR(j, N, 1) old[c + j] = v[j];
        }
        old[d.cells] = -zero; /* for a neighbour that does not exist: adding it changes no bit */
        for (Py_ssize_t block = 0; block < d.cells; block += N) {
            Py_ssize_t c = block < last ? block : last;
            const unsigned short *places = d.neighbours + c;
            OPERANT_FOR(j, N, 1) v[j] = zero;
            for (Py_ssize_t k = 0; k < d.degree; k++, places += d.cells)
                OPERANT_FOR(j, N, 4) operant_add_four(v + j, scratch, places + j);
            OPERANT_FOR(j, N, 1) v[j] = (d.kept[c + j] * old[c + j] + d.rate * v[j]) * d.factor;
            if (d.low > -INFINITY) { OPERANT_FOR(j, N, 1) v[j] = operant_group_maximum(v[j], d.low - zero); }
            if (d.high < INFINITY) { OPERANT_FOR(j, N, 1) v[j] = operant_group_minimum(v[j], d.high - zero); }
            operant_transpose_group(v);
            OPERANT_FOR(j, N, 1) memcpy(rows[j] + c, &v[j], sizeof zero);
        }
        for (Py_ssize_t k = 0; k < d.num_sources; k++)
            OPERANT_FOR(j, N, 1) rows[j][d.source_ranks[k]] = d.source_values[k];
    }
    """
    ctypedef struct Diffusion "operant_diffusion":
        float* data                         # [world, cell]
        Py_ssize_t cells                    # at least GROUP
        Py_ssize_t degree
        const unsigned short* neighbours    # [degree, cell]: where each lies in the scratch, in units of 8 bytes
        const float* kept                   # [cell]: the weight of its own value
        float rate, factor, low, high
        const int* source_ranks
        const float* source_values          # already clamped
        Py_ssize_t num_sources

    # `count` is from 1 to GROUP. `scratch` starts on a cache line, and holds GROUP floats for each cell and one more.
    void diffuse_group "operant_diffuse_group"(const Diffusion* diffusion, const Py_ssize_t* worlds, int count,
                                               void* scratch) noexcept
