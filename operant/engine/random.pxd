# The generator behind Kernel.uniform, normal and integer, for kernels that keep further streams
# in fields of their own. A stream is a counter, which each draw advances, and a fixed key.

ctypedef unsigned long long word

cdef extern from "operant_random.h" nogil:
    word mix "operant_mix"(word value, word key) noexcept
    void seed_stream "operant_seed"(word seed, word* counter, word* key) noexcept
    word draw_bits "operant_draw"(word* counter, word key) noexcept
    double draw_normal "operant_normal"(word* counter, word key) noexcept
    double to_unit "operant_unit"(word bits) noexcept
    unsigned int to_below "operant_below"(word bits, unsigned int count) noexcept
