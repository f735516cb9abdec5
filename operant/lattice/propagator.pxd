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
    float** writes              # to fill; the write mode says what they start as
    float* spare[SPARES]        # a value for each cell, for the propagator's own use; never cleared
    Py_ssize_t cells            # in the space
    double dt                   # the lattice's time step
    long long id                # 1 in the first tick
    word key                    # with `random=True`: new for each world, tick and propagator; for `hash_bits`
    const char* failure         # set it to a literal to fail the tick, which is then undone

    # The engine's own.
    PyObject* kernel            # that runs the tick
    Py_ssize_t world            # its index in the batch


cdef class Propagator:
    # What it gave to `__init__`, with the defaults filled in.
    cdef readonly tuple reads, reads_previous, writes
    cdef readonly bint random, can_fail, calls_python

    # The engine's own. A new member here could clash with one of a subclass.
    cdef tuple _arguments       # copies of the constructor's (args, kwargs), from which it is copied and pickled
    cdef dict _settings         # what it is compared and shown by

    # Optional. Get stencils, and work out constants. Each batch calls it on its own copy of the
    # propagator, which it makes from the constructor's arguments.
    cdef int prepare(self, Grid grid, double dt) except -1
    # Write one world's new values. It runs on any thread, so it must not change `self`.
    cdef void apply(self, Tick* tick) noexcept nogil
