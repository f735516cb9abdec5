cimport cython

from operant.engine.internal cimport Mode, Output, Outputs, Scheduler
from operant.vector._nested cimport Node


@cython.final
cdef class EngineBackend:
    cdef readonly object engine
    cdef readonly tuple agents
    cdef readonly bint copy, batched, by_agent, closed
    cdef public object first_seeds      # for the first reset: None, an array, or a list with gaps
    cdef public object seeds            # the last that each world was given, or None if they are not known
    cdef public object accessors        # of its environment's attributes, once they are asked for
    cdef public object raw_state        # saves and loads its world for copies of its environment, once there are any
    cdef Scheduler scheduler
    cdef Outputs outputs
    cdef Node observations
    cdef Output sole                    # the observations, if they are just one array
    cdef tuple infos                    # for each value: its field, its key, its mask's key and its Output
    cdef bint takes_turns
    cdef int action_ndim                # of every agent's actions, with any batch axis; -1 if they differ
    cdef EngineBackend packed_backend   # made by `packed`
    cdef Outputs state_outputs          # made by `state`
    cdef Node states

    cpdef int check_open(self, bint needs_reset=*) except -1
    cdef int begin(self, bint needs_reset) except -1
    cdef object own_actions(self, actions)
    cdef object movers_actions(self, actions)
    cdef object observed(self, bint final)
    cdef dict batch_info(self, bint final, shown, restarted)
    cdef dict single_info(self, bint at_reset)
    cdef tuple batch_result(self, Mode mode)
    cdef tuple step(self, actions, Mode mode, out)
    cpdef tuple step_single(self, action)
