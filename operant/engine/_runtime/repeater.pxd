cimport cython


@cython.final
cdef class Repeater:
    cdef Py_ssize_t times
    cdef long long limit                # of the kernel's own steps in an episode
    cdef Py_ssize_t agents, pitch

    # The layout's internal fields.
    cdef long long* kernel_start        # minus the kernel's tick, since its clock stays at zero
    cdef float* reward
    cdef const short* terminated
    cdef const int* truncated           # null unless the kernel truncates
    cdef unsigned char* ended
    cdef short* leaving                 # null if no agent can leave
    cdef const unsigned char* departed

    # The present step's.
    cdef float* total                   # [agent, world]
    cdef unsigned char* left            # [agent, world]: has left, in this step or an earlier one
    cdef unsigned char* stopped         # [world]: its episode is over, so it counts as ended until the last repeat
    cdef tuple memory

    cdef void begin(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t repeat) noexcept nogil
    cdef void add(self, Py_ssize_t start, Py_ssize_t stop, const char** failures) noexcept nogil
    cdef void add_departures(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void finish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void correct_truncated(self, Py_ssize_t start, Py_ssize_t stop, unsigned char* truncated) noexcept nogil
