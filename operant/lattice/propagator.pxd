# The contract of a compiled propagator. docs/lattice-propagators.md explains it, and
# Propagator's docstring covers the declarations.

from cpython.object cimport PyObject

from operant.engine.random cimport word
from operant.lattice.stencil cimport Grid

cdef enum:
    SPARES = 3

# One world's tick. Arrays are indexed [cell * components + component], and none overlap.
cdef struct Tick:
    const float** reads         # in the order declared
    const float** previous      # `reads_previous`
    float** writes
    float* spare[SPARES]        # a value for each cell, for the propagator's own use; they hold leftovers
    Py_ssize_t cells
    double dt
    long long id                # 1 in the first tick
    word key                    # with `random=True`: new for each world, tick and propagator; for `hash_bits`
    const char* failure         # set it to a literal to fail the tick, which is then undone

    # The engine's own.
    PyObject* kernel
    Py_ssize_t world


cdef class Propagator:
    cdef readonly tuple reads, reads_previous, writes
    cdef readonly bint random, can_fail, calls_python
    cdef tuple _arguments
    cdef dict _settings

    # Optional. Get stencils, and work out constants. Each batch calls it on its own copy of the
    # propagator, which it makes from the constructor's arguments.
    cdef int prepare(self, Grid grid, double dt) except -1
    # Write one world's new values. It runs on any thread, so it must not change `self`.
    cdef void apply(self, Tick* tick) noexcept nogil
