cdef class ThreadTuner:
    cdef readonly int threads        # for the next call
    cdef readonly bint adaptive
    cdef int counts[16]              # the ladder: 1, 2, 4, ... and the most allowed
    cdef double cost[16]             # seconds a step, for the rungs below the present one
    cdef int top, rung               # places on the ladder
    cdef long long cold_steps        # still to be left out of the averages
    cdef long long steps             # timed on this rung,
    cdef double spent                # and their seconds
    cdef double wait                 # seconds to spend here before trying the next rung
    cdef double net, credit          # seconds saved against the rung below: in all, and as far as they count
    cdef double patience             # seconds to wait for each second lost
    cdef int calls_to_probe          # until the rung below is timed again,
    cdef double since_probe          # and the seconds since it was
    cdef long long probe_steps       # timed in this probe,
    cdef double probe_spent          # and their seconds

    cpdef void record(self, double seconds, long long steps) noexcept
    cdef void move(self, int rung, double wait) noexcept
    cdef void probe(self, double seconds, long long steps) noexcept
