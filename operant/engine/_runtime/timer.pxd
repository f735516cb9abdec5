cimport cython

from operant.engine._runtime.system cimport now

# What the time of a step is charged to.
cdef enum Account:
    IN_STEP
    IN_OBSERVE
    IN_RESET
    IN_DERIVE
    IN_WRAPPERS
    IN_OUTPUTS
    IN_CALLBACKS
    NUM_ACCOUNTS


@cython.final
cdef class HookTimer:
    cdef double* seconds        # [tile, account]; null while it is off
    cdef Py_ssize_t tile_size
    cdef object memory

    cdef inline double begin(self) noexcept nogil:
        return 0 if self.seconds == NULL else now()

    # Charge the time since `began` to the tile of this world, and return the time.
    cdef inline double charge(self, Account account, Py_ssize_t world, double began) noexcept nogil:
        if self.seconds == NULL:
            return 0
        cdef double ended = now()
        self.seconds[world // self.tile_size * <int>NUM_ACCOUNTS + <int>account] += ended - began
        return ended
