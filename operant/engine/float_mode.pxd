# For a hook that calls foreign code, such as Python, which should not run with subnormals flushed.
# `enter_float_mode` sets the thread's mode and returns the one to give back to `leave_float_mode`.

from libc.stdint cimport uint64_t

cdef extern from "operant_system.h" nogil:
    uint64_t enter_float_mode "operant_enter_mode"(bint flush) noexcept
    void leave_float_mode "operant_leave_mode"(uint64_t saved, bint flush) noexcept
