from cpython.object cimport PyObject
from libc.string cimport memset

from operant.engine.commands cimport CommandQueue, Write
from operant.engine.kernel cimport Kernel
from operant.lattice.propagator cimport Tick

cdef extern from *:
    """
    #if defined(__AVX512F__)
    #define OPERANT_GROUP 16
    #elif defined(__AVX__)
    #define OPERANT_GROUP 8
    #else
    #define OPERANT_GROUP 4
    #endif
    """
    enum:
        GROUP "OPERANT_GROUP"  # the most worlds that diffuse at once: the floats in a vector

# One step of a tick. `Opcode` in program.py says what a and b are.
cdef struct Instruction:
    Py_ssize_t code, a, b

# One propagator of one lattice.
cdef struct Stage:
    PyObject* propagator        # the batch's own prepared copy
    Py_ssize_t num_reads        # its arguments are the reads, then the reads_previous, then the writes
    Py_ssize_t num_previous
    bint random                 # it needs `tick.key`

# One field of one lattice.
cdef struct CompiledField:
    float* data                 # [world, value]; the same for every lattice
    Py_ssize_t size             # values in one world
    const float* initial        # [value]; null if every value starts as `fill`
    float fill
    bint has_writer             # a propagator writes it
    bint fades                  # it is PerTick and has no writer, so each tick ends by clearing it

# All that the worlds of one lattice share.
cdef struct CompiledLattice:
    const Instruction* instructions     # one tick; those that save old values come first
    Py_ssize_t num_instructions
    const Stage* stages                 # [propagator]
    const CompiledField* fields         # [field]
    double dt
    bint random, can_fail               # true if it is so for any propagator
    bint any_fades                      # or for any field
    const CompiledLattice* on_reset     # [propagator]: each as a tick of its own, in which nothing fades
    Py_ssize_t num_on_reset


cdef class LatticeKernel(Kernel):
    cdef readonly object geometry           # which fields lie on which cells
    cdef readonly CommandQueue commands     # None in a task, which takes actions
    cdef readonly tuple lattices            # the descriptions: one, or one for each world
    cdef dict arrays                        # each field's values by name, [world, cell, component...]
    cdef CompiledLattice* compiled          # one for each distinct lattice
    cdef const int[::1] lattice_index       # [world]: its place in `compiled`
    cdef CompiledLattice* grouped           # the tick without `diffusions` and idle stages; null if it has neither
    cdef void* diffusions                   # each `Diffusion` that a group runs together, at the end of its ticks
    cdef Py_ssize_t cells, num_fields, num_diffusions
    cdef Py_ssize_t first_spare, first_slot  # offsets into a thread's workspace, in floats
    cdef Py_ssize_t spare_length            # floats from one spare to the next
    cdef list owned                         # the objects that the pointers above lead into

    cdef void* own(self, array) except NULL
    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef int compile(self, lattices, dict grouped, bint clears_commands) except -1
    cdef object compile_tick(self, CompiledLattice* compiled, lattice, propagators, wirings, grid, bint clears_commands)
    cdef int load_program(self, CompiledLattice* compiled, program) except -1
    cdef int compile_stages(self, CompiledLattice* compiled, propagators, grid) except -1
    cdef int compile_fields(self, CompiledLattice* compiled, lattice, written) except -1
    cdef int compile_group(self, lattice, dict grouped, bint clears_commands) except -1
    cdef int compile_diffusions(self, dict grouped) except -1
    cdef void restore_initial(self, Py_ssize_t i) noexcept nogil
    cdef bint run_on_reset(self, Py_ssize_t i) noexcept nogil
    cdef void init_tick(self, Py_ssize_t i, Tick* tick) noexcept nogil
    cdef bint run_program(self, const CompiledLattice* lattice, Py_ssize_t i, Tick* tick, Write* writes,
                          Py_ssize_t count, double* times) noexcept nogil
    cdef void undo_tick(self, const CompiledLattice* lattice, Py_ssize_t i, const float* slots, const Write* writes,
                        Py_ssize_t count) noexcept nogil
    cdef void finish_group(self, const Py_ssize_t* worlds, int count, const Tick* tick) noexcept nogil

    cdef inline bint is_group(self, Py_ssize_t worlds) noexcept nogil:
        """Whether so many worlds should run their ticks as ``grouped``, and then ``finish_group``."""
        return self.grouped != NULL and (2 * worlds >= <Py_ssize_t>GROUP or not self.num_diffusions)

    cdef inline bint run_tick(self, Py_ssize_t i, Tick* tick, Write* writes, Py_ssize_t count,
                              double* times, bint in_group) noexcept nogil:
        cdef const CompiledLattice* lattice = self.grouped if in_group else &self.compiled[self.lattice_index[i]]
        return self.run_program(lattice, i, tick, writes, count, times)

    cdef inline void fade(self, const CompiledLattice* lattice, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Clear the fields that fade, in these worlds."""
        cdef const CompiledField* field = lattice.fields
        if not lattice.any_fades:
            return
        for _ in range(self.num_fields):
            if field.fades:
                memset(field.data + start * field.size, 0, (stop - start) * field.size * sizeof(float))
            field += 1

    cdef inline float* values(self, Py_ssize_t i, Py_ssize_t field) noexcept nogil:
        return self.compiled.fields[field].data + i * self.compiled.fields[field].size
