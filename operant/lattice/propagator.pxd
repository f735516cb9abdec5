# Cimport these to write a compiled propagator. docs/environments/lattice/index.md has an example, and the
# constructor of the Python class `Propagator` declares which fields it reads and writes.

from cpython.object cimport PyObject

from operant.engine.random cimport word
from operant.lattice.stencil cimport Grid

# The number of scratch arrays in a `Tick`.
cdef enum:
    SPARES = 3

# What `apply` gets for one tick of one world. Each array is indexed by `cell * components + component`, and no two
# overlap. For random numbers, declare `random=True` and call `hash_bits(tick.key, c)` from `operant.engine.random`.
# To fail the tick, which undoes it, set `tick.failure = "why"` and do not declare `can_fail=False`.
cdef struct Tick:
    const float** reads         # the fields declared as `reads`, in that order
    const float** previous      # the fields declared as `reads_previous`
    float** writes              # the fields to fill; the write mode says what they start as
    float* spare[SPARES]        # scratch arrays with a value for each cell; not cleared between calls
    Py_ssize_t cells            # the number of cells
    double dt                   # the lattice's time step
    long long id                # the tick's number: 1 for the first, and 0 in `on_reset`
    word key                    # with `random=True`, new for each world, tick and propagator
    const char* failure         # set it to a string literal to fail the tick

    # The engine's own.
    PyObject* kernel            # that runs the tick
    Py_ssize_t world            # its index in the batch


# The class to derive from.
cdef class Propagator:
    # The arguments that were given to `__init__`, with the defaults filled in.
    cdef readonly tuple reads, reads_previous, writes
    cdef readonly bint random, can_fail, calls_python

    # The engine's own. A new member here could clash with one of a subclass.
    cdef tuple _arguments       # copies of the constructor's (args, kwargs), from which it is copied and pickled
    cdef dict _settings         # what it is compared and shown by

    # Override this to get stencils from `grid` and to compute constants, and return 0. Each batch calls it once, on
    # its own copy of the propagator.
    cdef int prepare(self, Grid grid, double dt) except -1
    # Override this to write one world's new values. Several threads may call it at once, so it must not change
    # `self`. If no iteration of a loop reads what another writes, end its `for` line with `# operant: independent`,
    # so that it vectorizes.
    cdef void apply(self, Tick* tick) noexcept nogil
