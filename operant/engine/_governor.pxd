cdef class Governor:
    cdef readonly int threads        # for the next step
    cdef readonly bint adaptive
    cdef int counts[16]              # the ladder: 1, 2, 4, ... and the most allowed
    cdef double cost[16]             # seconds a step, for the rungs below the present one
    cdef int top, rung, steps_to_probe, probe_steps
    cdef long long steps
    cdef double spent, probe_spent, credit, net, wait, patience, since_probe

    cpdef void record(self, double seconds) noexcept
    cdef void move(self, int rung, double wait) noexcept
    cdef void probe(self, double seconds) noexcept
