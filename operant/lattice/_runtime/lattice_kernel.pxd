from cpython.object cimport PyObject

from operant.engine.commands cimport CommandQueue, Write
from operant.engine.kernel cimport Kernel
from operant.lattice.propagator cimport Tick

cdef struct Instruction:
    Py_ssize_t code, a, b

cdef struct Stage:
    PyObject* propagator
    Py_ssize_t reads, previous
    bint random

# One field of one lattice.
cdef struct Column:
    float* data                 # [world, value]
    Py_ssize_t size
    const float* initial        # null if every value starts as `fill`
    float fill
    bint written                # by a propagator
    bint fades                  # PerTick, and no propagator writes it

# All that the worlds of one lattice share.
cdef struct Recipe:
    const Instruction* instructions
    Py_ssize_t length
    const Stage* stages
    const Column* columns
    double dt
    bint random, can_fail, any_fades


cdef class LatticeWorlds(Kernel):
    cdef readonly object geometry
    cdef readonly CommandQueue commands
    cdef readonly bint single_threaded
    cdef readonly tuple lattices    # one, or one for each world
    cdef Recipe* recipes
    cdef const int[::1] recipe_of   # [world]
    cdef Py_ssize_t cells, num_fields
    cdef Py_ssize_t first_spare, spare_floats, first_slot   # in the workspace
    cdef list memory

    cdef void* keep(self, array) except NULL
    cdef list follow(self, lattices)
    cdef void restore(self, Py_ssize_t i) noexcept nogil
    cdef void begin(self, Py_ssize_t i, Tick* tick) noexcept nogil
    cdef bint advance(self, Py_ssize_t i, Tick* tick, Write* writes, Py_ssize_t count, double* times) noexcept nogil
    cdef void undo(self, Py_ssize_t i, const float* slots, const Write* writes, Py_ssize_t count) noexcept nogil

    cdef inline float* values(self, Py_ssize_t i, Py_ssize_t field) noexcept nogil:
        return self.recipes.columns[field].data + i * self.recipes.columns[field].size
