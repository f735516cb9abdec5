cimport cython

from operant.engine._observe.plan cimport Plan
from operant.engine._runtime.timer cimport HookTimer
from operant.engine._runtime.wrappers cimport WrapperChain
from operant.engine.kernel cimport Kernel


@cython.final
cdef class Hooks:
    cdef Kernel kernel
    cdef WrapperChain wrappers      # None unless any has a compiled part
    cdef HookTimer timer
    cdef bint draws_parameters      # a wrapper does, before each reset
    cdef bint derives_at_reset      # because the kernel's `reset` writes parameters
    cdef bint has_observe           # false if observing a world would write nothing
    cdef Plan mask_plan             # writes `masks`, which is null unless the kernel reports them
    cdef unsigned char* masks

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t* paused, int count, int first,
                         int last) noexcept nogil
    cdef void reset(self, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void derive_rows(self, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void observe_kernel(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void observe_rows(self, const Py_ssize_t* rows, int count) noexcept nogil

    cdef inline bint resets_write_parameters(self) noexcept:
        return self.draws_parameters or self.derives_at_reset
