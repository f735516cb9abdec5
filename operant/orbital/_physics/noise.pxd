from operant.engine.random cimport hash_bits, to_normal, word


# Standard normal number `index` of a seed. It needs no stream, so it vectorizes and can be drawn again.
cdef inline double gaussian(word seed, word index) noexcept nogil:
    return to_normal(hash_bits(seed, 2 * index), hash_bits(seed, 2 * index + 1))
