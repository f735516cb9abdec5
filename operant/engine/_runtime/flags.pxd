"""Finds the worlds whose flag is set. All of it is inline, so there is no module to import."""

from libc.stdint cimport uint64_t

cdef extern from "operant_flags.h" nogil:
    uint64_t pack_flags "operant_pack"(const unsigned char* flags, Py_ssize_t n) noexcept
    int list_bits "operant_list_bits"(uint64_t bits, Py_ssize_t base, Py_ssize_t* rows) noexcept


cdef inline int list_set(const unsigned char* flags, Py_ssize_t start, Py_ssize_t stop,
                         Py_ssize_t* rows) noexcept nogil:
    """List the worlds whose flag is set, and return how many there are."""
    cdef int count = 0
    while start < stop:
        count += list_bits(pack_flags(flags + start, min(64, stop - start)), start, rows + count)
        start += 64
    return count
