from operant.engine._core cimport Core
from operant.engine._pool cimport ArrayPool
from operant.engine._tiles cimport Mode, Port


cdef class Results:
    cdef Core core
    cdef tuple agents, infos, plans, pools, final_pools
    cdef ArrayPool rewards, terminated, truncated, restarted
    cdef bint by_agent
    cdef Port* ports
    cdef object port_memory
    cdef readonly bint closed

    cdef int enter(self, bint needs_reset) except -1
    cdef list aim(self, bint final, out=*)
    cdef object aim_departures(self)
    cdef object own_actions(self, actions, bint batched)
    cdef object observations(self, list arrays)
    cdef dict info(self, list arrays, shown, restarted)
    cdef tuple step(self, actions, Mode mode, out, tuple others=*)
    cpdef tuple step_single(self, action)
