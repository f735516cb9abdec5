# The generator behind Kernel.uniform, normal and integer, for kernels that need more than one
# stream. A stream is two words. `hash_bits` needs no stream, so it vectorizes along any axis.

ctypedef unsigned long long word

cdef extern from "operant_random.h" nogil:
    word hash_bits "operant_hash"(word seed, word index) noexcept
    void seed_stream "operant_seed"(word seed, word* stream) noexcept
    word draw_bits "operant_draw"(word* stream) noexcept
    double draw_normal "operant_normal"(word* stream) noexcept
    double to_unit "operant_unit"(word bits) noexcept
    double to_normal "operant_to_normal"(word first, word second) noexcept
    unsigned int to_below "operant_below"(word bits, unsigned int count) noexcept
