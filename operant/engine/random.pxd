# `operant.engine.random` is the generator behind `self.uniform`, `self.normal` and `self.integer`. Use it if a world
# needs more than its own stream, or random numbers that vectorize along its cells. If a stream or a seed outlives the
# hook, keep it in a field declared as `self.state(name, np.ulonglong, noise_key=True)`. Without `noise_key`, a
# planner's copies of the world would foresee its draws.

# An unsigned 64-bit integer. A stream is two of them, as in `cdef word[2] stream`.
ctypedef unsigned long long word

cdef extern from "operant_random.h" nogil:
    # A random word that depends only on `seed` and `index` (SplitMix64). It needs no stream, so a loop that calls it
    # can vectorize along any axis.
    word hash_bits "operant_hash"(word seed, word index) noexcept

    # Start a stream of your own from `seed`. Call it before drawing from that stream.
    void seed_stream "operant_seed"(word seed, word* stream) noexcept

    # Advance the stream, and return its next word (xoroshiro128+). The lowest bits are weak, so turn it into a number
    # with `to_unit` or `to_below`, and not with `%`.
    word draw_bits "operant_draw"(word* stream) noexcept

    # A standard normal number, made from the stream's next two words.
    double draw_normal "operant_normal"(word* stream) noexcept

    # A uniform number in [0, 1), made from a random word.
    double to_unit "operant_unit"(word bits) noexcept

    # A standard normal number, made from two random words.
    double to_normal "operant_to_normal"(word first, word second) noexcept

    # A uniform integer from 0 up to and not including `count`, made from a random word.
    unsigned int to_below "operant_below"(word bits, unsigned int count) noexcept
