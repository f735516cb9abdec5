"""The kernel of lattice worlds: it carries out the tick that ``_program.py`` plans."""

from libc.string cimport memcpy, memset

from operant.engine.commands cimport now
from operant.engine.random cimport draw_bits, hash_bits, word
from operant.lattice.propagator cimport SPARES, Propagator
from operant.lattice.stencil cimport Grid

import copy

import numpy as np

from operant.engine import ConfigError
from operant.engine.geometry import Geometry
from operant.lattice._runtime.digest import batch_digest
from operant.lattice._runtime.program import plan_tick, whole_vectors

cdef enum:
    SAVE
    COPY
    CLEAR
    PASS_SLOT
    PASS_FIELD
    RUN

# A tile's fields are still in the first-level cache when they are observed.
cdef const int TILE_BYTES = 16384


cdef inline void lap(double* times, Py_ssize_t part, double* began) noexcept nogil:
    """When profiling, add the time since ``began`` to one part: 0 is commands, 1 is publishing, 2 the first stage."""
    cdef double time
    if times != NULL:
        time = now()
        times[part] += time - began[0]
        began[0] = time


cdef class LatticeWorlds(Kernel):
    """Worlds of one ``Lattice``, or of one each. Without an action space they take commands."""

    def __init__(self, num_worlds, lattices, action_space=None, max_episode_steps=None):
        lattices = tuple(lattices)
        if len(lattices) not in (1, num_worlds):
            raise ConfigError(f"{num_worlds} worlds need one lattice or one each, but there are {len(lattices)}")
        space, fields = copy.copy(next(iter(lattices)).space), lattices[0].fields
        world_bytes = 4 * space.cell_count * sum([field.components for field in fields])
        super().__init__(num_worlds, action_space, max_episode_steps=max_episode_steps, live_only=True,
                         tile_size=min(max(TILE_BYTES // world_bytes, 1), 512), flush_subnormals=True)
        self.lattices, self.memory = lattices, []
        self.cells, self.num_fields = space.cell_count, len(fields)
        self.geometry = Geometry(space, tuple([field.name for field in fields]))
        for field in fields:
            self.state(field.name, shape=field.shape_in(space), finite=False, world_major=True)

        numbers = {}
        order = np.array([numbers.setdefault(lattice, len(numbers)) for lattice in lattices], np.intc)
        self.recipe_of = np.broadcast_to(order, self.num_worlds).copy()
        self.table("_lattices", batch_digest(list(numbers), order))  # a snapshot fits no other worlds
        stages = self.follow(list(numbers))
        self.single_threaded = any([stage.calls_python for own in stages for stage in own])
        if action_space is None:
            names = [[stage.name for stage in own] for own in stages]
            self.commands = CommandQueue(
                self, self.geometry, [field.mutability != "Static" for field in fields],
                [lattice.queue_capacity for lattice in lattices], [names[k] for k in order.tolist()],
                any([stage.can_fail for own in stages for stage in own]))

    cdef void* keep(self, array) except NULL:
        self.memory.append(array)
        return <void*><size_t>array.ctypes.data

    cdef list follow(self, lattices):
        """Make a recipe for each lattice, and return each one's own copies of its propagators."""
        space, fields = self.geometry.space, lattices[0].fields
        cdef Grid grid = Grid(space, fields)
        cdef Recipe* recipe = <Recipe*>self.keep(np.zeros(len(lattices) * sizeof(Recipe), np.uint8))
        cdef Column* column = <Column*>self.keep(np.zeros(len(lattices) * len(fields) * sizeof(Column), np.uint8))
        cdef Stage* stage
        cdef Propagator propagator
        cdef list stages = []
        cdef Py_ssize_t floats = 0, arguments = 0
        self.recipes = recipe
        self.memory += [grid, stages]
        for lattice in lattices:
            stages.append([copy.copy(given) for given in lattice.propagators])
            own = stages[len(stages) - 1]
            program = plan_tick(self.cells, fields, own)
            floats, arguments = max(floats, program.floats), max(arguments, program.arguments)
            recipe.instructions = <const Instruction*>self.keep(np.array(program.instructions, np.intp))
            recipe.length, recipe.dt, recipe.columns = len(program.instructions), lattice.dt, column
            recipe.stages = stage = <Stage*>self.keep(np.zeros(len(own) * sizeof(Stage), np.uint8))
            for given in own:
                propagator = <Propagator?>given
                propagator.prepare(grid, recipe.dt)
                stage.propagator, stage.random = <PyObject*>propagator, propagator.random
                stage.reads, stage.previous = len(propagator.reads), len(propagator.reads_previous)
                recipe.random |= propagator.random
                recipe.can_fail |= propagator.can_fail
                stage += 1
            for k, (field, variant) in enumerate(zip(fields, lattice.fields, strict=True)):
                column.data, column.size = <float*>self.keep(self.view(field.name)), self.cells * field.components
                column.written = k in program.written
                column.fades = field.mutability == "PerTick" and not column.written
                recipe.any_fades |= column.fades
                initial = variant.initial_in(space)
                if initial is not None and initial.size == 1:
                    column.fill = initial.item()
                elif initial is not None:
                    column.initial = <const float*>self.keep(initial.reshape(column.size))
                column += 1
            recipe += 1

        # The workspace: arguments, a margin, the spares, the slots, a margin. What lies between serves as margin too.
        margin = whole_vectors(grid.margin)
        self.first_spare, self.spare_floats = whole_vectors(2 * arguments) + margin, whole_vectors(self.cells)
        self.first_slot = self.first_spare + <int>SPARES * self.spare_floats
        self.reserve_workspace(4 * (self.first_slot + floats + margin))
        return stages

    cdef void restore(self, Py_ssize_t i) noexcept nogil:
        cdef const Column* columns = self.recipes[self.recipe_of[i]].columns
        cdef Py_ssize_t k, start = 0, stop
        cdef float* values
        cdef float fill
        for k in range(self.num_fields):
            values, stop, fill = self.values(i, k), columns[k].size, columns[k].fill
            if columns[k].initial != NULL:
                memcpy(values, columns[k].initial, stop * sizeof(float))
            else:
                for c in range(start, stop):  # operant: independent
                    values[c] = fill

    cdef void begin(self, Py_ssize_t i, Tick* tick) noexcept nogil:
        """Fill in what stays the same throughout a hook."""
        cdef float* workspace = <float*>self.workspace(i)
        cdef int k
        tick.reads, tick.cells, tick.kernel = <const float**>workspace, self.cells, <PyObject*>self
        for k in range(<int>SPARES):
            tick.spare[k] = workspace + self.first_spare + k * self.spare_floats

    cdef bint advance(self, Py_ssize_t i, Tick* tick, Write* writes, Py_ssize_t count, double* times) noexcept nogil:
        """Run world i's tick number ``tick.id``. If it fails, report that, undo it and return false."""
        cdef const Recipe* recipe = &self.recipes[self.recipe_of[i]]
        cdef const Column* columns = recipe.columns
        cdef const Instruction* op
        cdef const Stage* stage
        cdef const float** arguments = tick.reads
        cdef float* slots = <float*>arguments + self.first_slot
        cdef float* value
        cdef Py_ssize_t k
        cdef double began = 0 if times == NULL else now()
        cdef word key = 0
        cdef word stream[2]
        if recipe.random:
            memcpy(stream, self.stream(i), sizeof(stream))
            key = draw_bits(stream)
        tick.world, tick.dt, tick.failure = i, recipe.dt, NULL

        for k in range(count):
            if writes[k].field >= 0 and columns[writes[k].field].written:
                value = self.values(i, writes[k].field) + writes[k].index
                writes[k].replaced, value[0] = value[0], writes[k].value
        lap(times, 0, &began)

        for k in range(recipe.length):
            op = &recipe.instructions[k]
            if op.code == SAVE or op.code == COPY:
                memcpy(slots + op.b, self.values(i, op.a), columns[op.a].size * sizeof(float))
            elif op.code == CLEAR:
                memset(self.values(i, op.a), 0, columns[op.a].size * sizeof(float))
            elif op.code == PASS_SLOT:
                arguments[op.a] = slots + op.b
            elif op.code == PASS_FIELD:
                arguments[op.a] = self.values(i, op.b)
            else:
                stage = &recipe.stages[op.a]
                tick.previous, tick.writes = arguments + stage.reads, <float**>arguments + stage.reads + stage.previous
                tick.key = hash_bits(key, op.b) if stage.random else 0
                lap(times, 1, &began)
                (<Propagator>stage.propagator).apply(tick)
                lap(times, 2 + op.a, &began)
                if recipe.can_fail and tick.failure != NULL:
                    self.fail(i, tick.failure)
                    self.undo(i, slots, writes, count)
                    return False

        # Until now, the fields that no propagator writes have held their old values.
        for k in range(self.num_fields if recipe.any_fades else 0):
            if columns[k].fades:
                memset(self.values(i, k), 0, columns[k].size * sizeof(float))
        if recipe.random:
            memcpy(self.stream(i), stream, sizeof(stream))
        lap(times, 1, &began)
        for k in range(count):
            if writes[k].field >= 0 and not columns[writes[k].field].written:
                self.values(i, writes[k].field)[writes[k].index] = writes[k].value
        lap(times, 0, &began)
        return True

    cdef void undo(self, Py_ssize_t i, const float* slots, const Write* writes, Py_ssize_t count) noexcept nogil:
        cdef const Recipe* recipe = &self.recipes[self.recipe_of[i]]
        cdef const Instruction* op = recipe.instructions
        cdef Py_ssize_t k
        while op.code == SAVE:
            memcpy(self.values(i, op.a), slots + op.b, recipe.columns[op.a].size * sizeof(float))
            op += 1
        for k in range(count - 1, -1, -1):
            if writes[k].field >= 0 and recipe.columns[writes[k].field].written:
                self.values(i, writes[k].field)[writes[k].index] = writes[k].replaced

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.restore(i)
        self.commands.clear(i)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Tick tick
        cdef Write* writes = NULL
        cdef Py_ssize_t i = start, count
        self.begin(start, &tick)
        while i < stop:  # not `for`, which promises the compiler that the turns share no memory
            count = self.commands.open(i, &writes)
            if count < 0:
                self.fail(i, "it is disabled after three failures in a row. Reset it.")
            else:
                tick.id = self.tick(i)
                self.commands.close(i, not self.advance(i, &tick, writes, count, self.commands.times(i)))
            i += 1
