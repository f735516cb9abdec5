from cpython.object cimport PyObject

from operant.engine._governor cimport Governor
from operant.engine._pool cimport ArrayPool
from operant.engine._tiles cimport Job, Mode, Phase, Port, Tiles
from operant.engine.commands cimport CommandQueue
from operant.engine.kernel cimport Kernel


cdef class Core:
    cdef readonly Kernel kernel
    cdef readonly Tiles tiles
    cdef readonly object layout
    cdef readonly object seconds     # of each world's last step, if profiling
    cdef public bint started         # reset by its environment, or restored
    cdef bint populated              # its worlds have been reset, so hooks may read their state
    cdef Governor governor
    cdef object staging
    cdef tuple intakes
    cdef object intake_table
    cdef bint busy, multi_agent
    cdef Job job
    cdef readonly CommandQueue commands     # None unless the kernel takes them

    cdef int acquire(self) except -1
    cdef int load_actions(self, actions, bint batched) except -1
    cdef int advance(self, actions, Mode mode, bint batched) except -1
    cdef int advance_staged(self) except -1
    cdef int restart(self, chosen, seeds, reseed) except -1
    cdef int run(self, Phase phase) except -1
    cdef void spread(self, Phase phase, int threads) noexcept nogil
    cdef int raise_failures(self, result) except -1


cdef list actions_by_agent(actions, tuple agents, bint batched)
