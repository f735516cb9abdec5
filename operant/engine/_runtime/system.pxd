from libc.stdint cimport uint64_t

cdef extern from "operant_system.h" nogil:
    const bint HAS_OPENMP "OPERANT_HAS_OPENMP"
    double now "operant_now"() noexcept
    uint64_t pack_flags "operant_pack"(const unsigned char* flags, Py_ssize_t n) noexcept
    int list_bits "operant_list_bits"(uint64_t bits, Py_ssize_t base, Py_ssize_t* rows) noexcept
    void stay_scalar "operant_stay_scalar"() noexcept
    void prefetch "__builtin_prefetch"(const void* address) noexcept
    int trailing_zeros "__builtin_ctzll"(uint64_t bits) noexcept
    int count_ones "__builtin_popcountll"(uint64_t bits) noexcept
