from libc.stdint cimport uint64_t

cdef extern from "operant_system.h" nogil:
    const bint HAS_OPENMP "OPERANT_HAS_OPENMP"
    double now "operant_now"() noexcept
    void stay_scalar "operant_stay_scalar"() noexcept
    void prefetch "__builtin_prefetch"(const void* address) noexcept
    int trailing_zeros "__builtin_ctzll"(uint64_t bits) noexcept
    int count_ones "__builtin_popcountll"(uint64_t bits) noexcept
