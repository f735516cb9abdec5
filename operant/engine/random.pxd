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

# Draws from distributions, as in `poisson(self.stream(i), rate)`. docs/random.md describes them.
# A bad argument gives -1 or NaN. Cimport them by name: `cimport *` leaves them out.
cdef extern from "operant_draws.h" nogil:
    int bernoulli "operant_bernoulli"(word* stream, double p) noexcept
    double exponential "operant_exponential"(word* stream, double scale) noexcept
    long long poisson "operant_poisson"(word* stream, double rate) noexcept
    long long binomial "operant_binomial"(word* stream, long long n, double p) noexcept
    double gamma "operant_gamma"(word* stream, double shape, double scale) noexcept

    # These take the address of the first of `count` values, of any type. If the values do not lie
    # side by side, a fourth argument says how many elements apart they are.
    Py_ssize_t categorical "operant_categorical"(word* stream, const void* weights, Py_ssize_t count, ...) noexcept
    void shuffle "operant_shuffle"(word* stream, void* items, Py_ssize_t count, ...) noexcept
