# Copies whole cache lines to two places. All of it is inline.
#
# A streamed line goes to memory without being read first, and pushes nothing out of the cache. Only x86 streams.

cdef extern from * nogil:
    """
    #include <string.h>
    #ifdef __SSE2__
    #include <immintrin.h>
    #endif
    #if defined(__AVX512F__)
    typedef __m512i operant_piece;
    #define operant_stream_piece _mm512_stream_si512
    #elif defined(__AVX__)
    typedef __m256i operant_piece;
    #define operant_stream_piece _mm256_stream_si256
    #elif defined(__SSE2__)
    typedef __m128i operant_piece;
    #define operant_stream_piece _mm_stream_si128
    #else
    typedef int operant_piece __attribute__((vector_size(16), may_alias));
    #define operant_stream_piece(place, piece) (*(place) = (piece))
    #endif

    static inline void operant_finish_streaming(void) {
    #ifdef __SSE2__
        _mm_sfence();
    #endif
    }

    static inline void operant_copy_lines(const char *source, Py_ssize_t size, char *a, char *b, int streamed) {
        enum { PIECES = 64 / sizeof(operant_piece) };
        for (Py_ssize_t at = 0; at < size; at += 64) {
            operant_piece line[PIECES], *first = (operant_piece *)(a + at), *second = (operant_piece *)(b + at);
            for (int k = 0; k < PIECES; k++) memcpy(&line[k], source + at + k * sizeof *line, sizeof *line);
            for (int k = 0; k < PIECES; k++)
                if (streamed > 1) operant_stream_piece(second + k, line[k]); else second[k] = line[k];
            for (int k = 0; k < PIECES; k++)
                if (streamed > 0) operant_stream_piece(first + k, line[k]); else first[k] = line[k];
        }
    }
    """
    # `a` and `b` start on a line, and `size` is whole lines. `streamed` is 0, 1 for `a` or 2 for both.
    void copy_lines "operant_copy_lines"(const char* source, Py_ssize_t size, char* a, char* b, int streamed) noexcept
    # A thread that has streamed calls this before another reads what it wrote.
    void finish_streaming "operant_finish_streaming"() noexcept
