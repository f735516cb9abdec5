"""Seeds a world's random streams, and draws from its action source's. It is inline, so there is no module to import."""

from operant.engine.random cimport draw_bits, hash_bits, seed_stream, word

# A seed's hashes 0 to 3 go to the two streams, and these to other uses.
cdef enum:
    FOR_WRAPPERS = 4
    FOR_COPIES = 5
    FOR_NOISE_KEYS = 6


cdef inline void seed_streams(word seed, word* stream, word* first, word* second) noexcept nogil:
    """Start a world's own stream, and the two words of its action source's."""
    seed_stream(seed, stream)
    first[0], second[0] = hash_bits(seed, 2), hash_bits(seed, 3)


cdef inline word draw_action_bits(word* first, word* second, Py_ssize_t i) noexcept nogil:
    """From world i's action stream, whose two words are in separate rows so that a loop of draws vectorizes."""
    cdef word stream[2]
    stream[0], stream[1] = first[i], second[i]
    cdef word bits = draw_bits(stream)
    first[i], second[i] = stream[0], stream[1]
    return bits
