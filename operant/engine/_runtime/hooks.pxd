cimport cython

from operant.engine._observe.plan cimport Plan
from operant.engine._runtime.timer cimport IN_OBSERVE, IN_STEP, IN_WRAPPERS, HookTimer
from operant.engine._runtime.wrappers cimport WrapperChain
from operant.engine.kernel cimport Kernel


@cython.final
cdef class Hooks:
    cdef Kernel kernel
    cdef WrapperChain wrappers      # None unless any has a compiled part
    cdef HookTimer timer
    cdef bint draws_parameters      # a wrapper does, before each reset
    cdef bint derives_at_reset      # because the kernel's `reset` writes parameters
    cdef const void* drawn_reset    # a DrawnReset, or null if the kernel's `reset` allows none
    cdef bint has_observe           # false if observing a world would write nothing
    cdef Plan mask_plan             # writes `masks`, which is null unless the kernel reports them
    cdef unsigned char* masks

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t* paused, int count, int first,
                         int last) noexcept nogil
    cdef void reset(self, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void derive_rows(self, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void observe_rows(self, const Py_ssize_t* rows, int count) noexcept nogil

    # These run in every step, where a call to another module would show in a small batch.

    cdef inline void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double began = self.timer.begin()
        self.kernel.step(start, stop)
        self.timer.charge(IN_STEP, start, began)

    cdef inline void observe_kernel(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double began = self.timer.begin()
        self.kernel.observe(start, stop)
        if self.masks != NULL:
            self.mask_plan.write_validity(start, stop, self.masks)
        self.timer.charge(IN_OBSERVE, start, began)

    cdef inline void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double began
        if not self.has_observe:
            return
        self.observe_kernel(start, stop)
        if self.wrappers is not None:
            began = self.timer.begin()
            self.wrappers.observe(start, stop, 0, self.wrappers.count)
            self.timer.charge(IN_WRAPPERS, start, began)

    cdef inline bint resets_write_parameters(self) noexcept:
        return self.draws_parameters or self.derives_at_reset
