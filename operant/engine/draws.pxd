# Draws from distributions, as in `poisson(self.stream(i), rate)`. docs/random.md describes them.
# A bad argument gives -1 or NaN.
#
# They are apart from random.pxd because a kernel may cimport all of that, and have a `gamma` or a `shuffle` of its own.

from operant.engine.random cimport word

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
