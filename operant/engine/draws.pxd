# `operant.engine.draws` has the distributions beyond `self.uniform`, `self.normal` and `self.integer`. Each function
# takes a stream first, as in `poisson(self.stream(i), rate)`, and its parameters mean what NumPy's do. They give the
# same bits on every CPU, with GCC and Clang. A loop can vectorize with `bernoulli` or `exponential`, but not with the
# others, so give the rest of a heavy step its own loop.
#
# Maintainers: these are apart from random.pxd because a kernel may cimport all of that, and have a `gamma` or a
# `shuffle` of its own. operant_draws.h names the algorithms.

from operant.engine.random cimport word

cdef extern from "operant_draws.h" nogil:
    # Return 1 with probability `p`, and otherwise 0. A `p` below 0 counts as 0, and one above 1 as 1.
    int bernoulli "operant_bernoulli"(word* stream, double p) noexcept

    # An exponential number with mean `scale`, which is 1 / rate. `scale` must be finite, and 0 or more.
    double exponential "operant_exponential"(word* stream, double scale) noexcept

    # A Poisson count with mean `rate`, which must be from 0 to `2**62`. A larger rate takes no longer.
    long long poisson "operant_poisson"(word* stream, double rate) noexcept

    # The number of successes in `n` trials that each succeed with probability `p`. `n` must be 0 or more, and `p`
    # from 0 to 1. More trials take no longer.
    long long binomial "operant_binomial"(word* stream, long long n, double p) noexcept

    # A gamma number with mean `shape * scale`. Both must be finite, and 0 or more. With a tiny `shape` the draw is
    # often less than the smallest double, and is then 0.
    double gamma "operant_gamma"(word* stream, double shape, double scale) noexcept

    # An index below `count`, with a probability in proportion to its weight. `weights` is the address of the first
    # weight, and an optional fourth argument is the stride between weights, in elements. They may be floats, doubles
    # or any integers, so an action mask serves to pick a random legal move. They must be finite and not negative, and
    # one must be above 0. They need not add up to 1, and a weight of 0 is never chosen. It takes a time in proportion
    # to `count`.
    Py_ssize_t categorical "operant_categorical"(word* stream, const void* weights, Py_ssize_t count, ...) noexcept

    # Put `count` items in a random order, in place. `items` is the address of the first, and an optional fourth
    # argument is the stride between items, in elements. They may be of any C type, structs included, but shuffling a
    # `const` table does not compile. It takes a time in proportion to `count`, which must be below `2**32`.
    void shuffle "operant_shuffle"(word* stream, void* items, Py_ssize_t count, ...) noexcept
