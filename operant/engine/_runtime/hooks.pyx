"""Calls a kernel's compiled hooks and its wrappers', in their order, and times them."""

cimport cython
from libc.string cimport memset

from operant._utils.arrays cimport address
from operant.engine._observe.plan cimport MAX_TILE
from operant.engine._runtime.resets cimport DrawnReset, find_drawn_reset, reset_drawn
from operant.engine._runtime.rows cimport end_of_run
from operant.engine._runtime.timer cimport IN_DERIVE, IN_RESET, IN_WRAPPERS

from operant.engine._attributes import compiled_hooks


def words_drawn_ahead(Kernel kernel not None):
    """A letter for each word that the engine draws for the kernel's ``reset``, as in operant_resets.h."""
    cdef const DrawnReset* reset = find_drawn_reset(<void*>kernel.reset)
    return "" if reset == NULL else reset.words.decode()


@cython.final
cdef class Hooks:
    """Each call covers worlds of one tile, and a list of rows is never empty."""

    def __init__(self, Kernel kernel not None):
        layout = kernel._tiles.layout
        wrapping = layout.wrapping
        self.kernel, self.timer, self.draws_parameters = kernel, HookTimer(), bool(wrapping.drawn)
        self.wrappers = WrapperChain(layout) if wrapping.parts else None
        self.drawn_reset = find_drawn_reset(<void*>kernel.reset)
        self.has_observe = (
            "observe" in compiled_hooks(kernel) or layout.mask_plan is not None or wrapping.changes_observations)
        if layout.mask_plan is not None:
            self.mask_plan, self.masks = layout.mask_plan, <unsigned char*>address(layout.fields["obs_mask"].storage)

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t* paused, int count, int first,
                         int last) noexcept nogil:
        """Tell the wrappers from ``first`` up to ``last`` that all but the ``paused`` worlds have stepped."""
        cdef unsigned char skipped[MAX_TILE]
        cdef double began = self.timer.begin()
        if count:
            memset(skipped, False, stop - start)
            for k in range(count):
                skipped[paused[k] - start] = True
        self.wrappers.after_step(start, stop, &skipped[0] if count else NULL, first, last)
        self.timer.charge(IN_WRAPPERS, start, began)

    cdef void reset(self, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef double began
        if self.wrappers is not None:
            began = self.timer.begin()
            self.wrappers.before_reset(rows, count)
            self.timer.charge(IN_WRAPPERS, rows[0], began)
            if self.draws_parameters:
                self.derive_rows(rows, count)
        began = self.timer.begin()
        if self.drawn_reset != NULL:
            reset_drawn(<const DrawnReset*>self.drawn_reset, <void*>self.kernel, self.kernel.stream(0), rows, count)
        else:
            for k in range(count):
                self.kernel.reset(rows[k])
        self.timer.charge(IN_RESET, rows[0], began)
        if self.derives_at_reset:
            self.derive_rows(rows, count)

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double began = self.timer.begin()
        self.kernel.derive(start, stop)
        self.timer.charge(IN_DERIVE, start, began)

    cdef void derive_rows(self, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef double began = self.timer.begin()
        for k in range(count):
            self.kernel.derive(rows[k], rows[k] + 1)
        self.timer.charge(IN_DERIVE, rows[0], began)

    cdef void observe_rows(self, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef int first = 0, last
        while first < count:
            last = end_of_run(rows, first, count)
            self.observe(rows[first], rows[last - 1] + 1)
            first = last
