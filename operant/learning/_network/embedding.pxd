# Sums of rows of an embedding, and the search for the cells that need one.

cdef extern from "../learning/_network/operant_embedding.h" nogil:
    unsigned long long differing "operant_differing"(const unsigned char* a, const unsigned char* b,
                                                     Py_ssize_t count) noexcept
    int lowest_bit "__builtin_ctzll"(unsigned long long bits) noexcept
    void prefetch "__builtin_prefetch"(const void* address) noexcept
    void gather "operant_gather"(float* total, const float* start, const float* table, Py_ssize_t pitch,
                                 const int* chosen, int count) noexcept
    void scatter "operant_scatter"(const float* row, float* table, Py_ssize_t pitch, const int* chosen,
                                   int count) noexcept
