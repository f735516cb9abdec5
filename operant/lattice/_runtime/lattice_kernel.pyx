"""The kernel of lattice worlds: it carries out the tick that ``program.py`` plans."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from operant.engine.commands cimport now
from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.engine.maths32 cimport clip
from operant.engine.random cimport draw_bits, hash_bits, word
from operant.lattice._runtime.group_diffusion cimport Diffusion, diffuse_group
from operant.lattice.propagator cimport SPARES, Propagator
from operant.lattice.stencil cimport Grid

import copy

import numpy as np

from operant.engine import ConfigError
from operant.engine.geometry import Geometry
from operant.lattice._runtime.digest import custom_settings, digest
from operant.lattice._runtime.groups import WIDEST_GROUP, grouped_stages, idle_stages, neighbour_table, world_bytes
from operant.lattice._runtime.program import padded_length, plan_tick
from operant.lattice._runtime.wiring import wire, wire_reset

cdef enum:  # as `Opcode` in program.py
    SAVE
    COPY
    CLEAR
    APPLY_COMMANDS
    PASS_SLOT
    PASS_FIELD
    RUN

# A tile's fields are still in the first-level cache when they are observed. Tiles grow beyond this to fill a group,
# but sums over the batch do not follow them: another value would change the last bits of users' results.
cdef const int TILE_BYTES = 16384


cdef inline void lap(double* times, Py_ssize_t part, double* began) noexcept nogil:
    """When profiling, add the time since ``began`` to one part: 0 is commands, 1 is publishing, 2 the first stage."""
    cdef double time
    if times != NULL:
        time = now()
        times[part] += time - began[0]
        began[0] = time


cdef inline void apply_commands(float* values, Py_ssize_t field, const Write* writes, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        if writes[k].field == field:
            values[writes[k].index] = writes[k].value


cdef batch_digest(lattices, indices):
    """Of the distinct lattices and which world has which. It leaves out code, which a snapshot may outlive."""
    each = [digest(lattice._describe(with_code=False)) for lattice in lattices]
    return np.frombuffer(digest([each[k] for k in indices] if len(set(each)) > 1 else each[0]).encode(), np.uint8)


cdef class LatticeKernel(Kernel):
    """Worlds of one ``Lattice``, or of one each. Without an action space they take commands."""

    def __init__(self, num_worlds, lattices, action_space=None, max_episode_steps=None, clears_commands=False):
        lattices = tuple(lattices)
        if len(lattices) not in (1, num_worlds):
            raise ConfigError(f"{num_worlds} worlds need one lattice or one each, but there are {len(lattices)}")
        first = next(iter(lattices))
        space, fields = copy.copy(first.space), first.fields
        distinct = {}
        indices = np.array([distinct.setdefault(lattice, len(distinct)) for lattice in lattices], np.intc)
        grouped = grouped_stages(space, fields, first.propagators) if len(distinct) == 1 else {}
        fitting = min(max(TILE_BYTES // world_bytes(space, fields), 1), 512)
        super().__init__(
            num_worlds, action_space, max_episode_steps=max_episode_steps, live_only=True, flush_subnormals=True,
            tile_size=fitting * max(WIDEST_GROUP // fitting, 1) if grouped else fitting, sum_size=fitting,
            name="Lattice" if action_space is None else "LatticeTask",
            calls_python=any([stage.calls_python for lattice in lattices for stage in lattice._all_propagators()]))
        self.lattices, self.arrays, self.owned = lattices, {}, []
        self.cells, self.num_fields = space.cell_count, len(fields)
        self.geometry = Geometry(space, tuple([field.name for field in fields]))
        for field in fields:
            storage = self.state(field.name, shape=field.shape_in(space), finite=False, world_major=True)
            self.arrays[field.name] = storage[:self.num_worlds]

        self.lattice_index = self.constant("_lattice_index", np.broadcast_to(indices, self.num_worlds))
        self.table("_lattices", batch_digest(list(distinct), indices))  # a snapshot fits no other worlds
        self.declare_rules({"propagators": [custom_settings(lattice._all_propagators()) for lattice in distinct]},
                           former_class="LatticeWorlds" if action_space is None else "LatticeEnv")
        self.compile(list(distinct), grouped, clears_commands)
        if action_space is None:
            stages = [lattice.propagators for lattice in distinct]
            names = [[stage.name for stage in own] for own in stages]
            self.commands = CommandQueue(
                self, self.geometry, writable=[field.mutability != "Static" for field in fields],
                capacity=[lattice.queue_capacity for lattice in lattices], stages=[names[k] for k in indices.tolist()],
                fallible=any([stage.can_fail for own in stages for stage in own]))

    cdef void* own(self, array) except NULL:
        """The address of an array, which then lives as long as the kernel."""
        self.owned.append(array)
        return <void*><size_t>array.ctypes.data

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        return self.own(np.zeros(size, np.uint8))

    cdef int compile(self, lattices, dict grouped, bint clears_commands) except -1:
        """Fill in ``compiled`` and lay out the workspace."""
        cdef Grid grid = Grid(self.geometry.space, lattices[0].fields)
        cdef CompiledLattice* compiled
        cdef CompiledLattice* once
        cdef list programs = []
        cdef Py_ssize_t k
        self.compiled = <CompiledLattice*>self.allocate(len(lattices) * sizeof(CompiledLattice))
        self.owned.append(grid)
        for k, lattice in enumerate(lattices):
            compiled = &self.compiled[k]
            wirings = wire(lattice.fields, lattice.propagators)
            program = self.compile_tick(compiled, lattice, lattice.propagators, wirings, grid, clears_commands)
            self.compile_fields(compiled, lattice, program.written)
            programs.append(program)
            once = <CompiledLattice*>self.allocate(len(lattice.on_reset) * sizeof(CompiledLattice))
            compiled.on_reset, compiled.num_on_reset = once, len(lattice.on_reset)
            for propagator, wiring in zip(lattice.on_reset, wire_reset(lattice.fields, lattice.on_reset), strict=True):
                programs.append(self.compile_tick(once, lattice, [propagator], [wiring], grid, False))
                once.fields = compiled.fields
                once += 1
        slot_floats = max([program.slot_floats for program in programs])
        arguments = max([program.max_arguments for program in programs])

        # The workspace: arguments, a margin, the spares, the slots, a margin. What lies between serves as margin too.
        margin = padded_length(grid.margin)
        self.first_spare, self.spare_length = padded_length(2 * arguments) + margin, padded_length(self.cells)
        self.first_slot = self.first_spare + <int>SPARES * self.spare_length
        self.reserve_workspace(4 * (self.first_slot + slot_floats + margin))
        if len(lattices) == 1:
            self.compile_group(lattices[0], grouped, clears_commands)
        return 0

    cdef object compile_tick(self, CompiledLattice* compiled, lattice, propagators, wirings, grid,
                             bint clears_commands):
        """Fill in all but the fields, and return the ``Program``."""
        compiled.dt = lattice.dt
        self.compile_stages(compiled, propagators, grid)
        program = plan_tick(self.cells, lattice.fields, propagators, wirings, clears_commands)
        self.load_program(compiled, program)
        return program

    cdef int load_program(self, CompiledLattice* compiled, program) except -1:
        compiled.instructions = <const Instruction*>self.own(np.array(program.instructions, np.intp))
        compiled.num_instructions = len(program.instructions)
        return 0

    cdef int compile_stages(self, CompiledLattice* compiled, propagators, grid) except -1:
        cdef list copies = [copy.copy(given) for given in propagators]
        cdef Stage* stage = <Stage*>self.allocate(len(copies) * sizeof(Stage))
        cdef Propagator propagator
        compiled.stages = stage
        for given in copies:
            propagator = <Propagator?>given
            propagator.prepare(grid, compiled.dt)
            stage.propagator, stage.random = <PyObject*>propagator, propagator.random
            stage.num_reads, stage.num_previous = len(propagator.reads), len(propagator.reads_previous)
            compiled.random |= propagator.random
            compiled.can_fail |= propagator.can_fail
            stage += 1
        self.owned.append(copies)
        return 0

    cdef int compile_fields(self, CompiledLattice* compiled, lattice, written) except -1:
        cdef CompiledField* field = <CompiledField*>self.allocate(self.num_fields * sizeof(CompiledField))
        compiled.fields = field
        for k, (declared, array) in enumerate(zip(lattice.fields, self.arrays.values(), strict=True)):
            field.data, field.size = <float*>self.own(array), array[0].size
            field.has_writer = k in written
            field.fades = declared.mutability == "PerTick" and not field.has_writer
            compiled.any_fades |= field.fades
            initial = declared.initial_in(self.geometry.space)
            if initial is not None and initial.size == 1:
                field.fill = initial.item()
            elif initial is not None:
                field.initial = <const float*>self.own(initial.reshape(field.size))
            field += 1
        return 0

    cdef int compile_group(self, lattice, dict grouped, bint clears_commands) except -1:
        """Fill in ``grouped``, for a batch of one lattice."""
        if left_out := [*grouped, *idle_stages(lattice.propagators)]:
            wirings = wire(lattice.fields, lattice.propagators)
            program = plan_tick(self.cells, lattice.fields, lattice.propagators, wirings, clears_commands, left_out)
            self.grouped = <CompiledLattice*>self.allocate(sizeof(CompiledLattice))
            self.grouped[0] = self.compiled[0]
            self.load_program(self.grouped, program)
        if grouped:
            self.compile_diffusions(grouped)
        return 0

    cdef int compile_diffusions(self, dict grouped) except -1:
        cdef Diffusion* diffusion = <Diffusion*>self.allocate(len(grouped) * sizeof(Diffusion))
        cdef float[::1] kept, values
        cdef float keep
        cdef uint64_t mode
        cdef Py_ssize_t k
        self.diffusions, self.num_diffusions = diffusion, len(grouped)
        neighbours, counts = neighbour_table(self.geometry.space)
        places = np.ascontiguousarray(neighbours * (<int>GROUP * sizeof(float) // 8), np.ushort)
        for stage, field in grouped.items():
            prepared = <object>self.compiled.stages[stage].propagator
            diffusion.rate, keep, diffusion.factor, diffusion.low, diffusion.high, ranks, held = prepared._constants()
            diffusion.data, diffusion.cells = self.compiled.fields[field].data, self.cells
            diffusion.neighbours, diffusion.degree = <const unsigned short*>self.own(places), len(places)
            diffusion.source_ranks, diffusion.num_sources = <const int*>self.own(np.array(ranks)), len(ranks)
            kept, values = counts.copy(), np.array(held)
            diffusion.kept = <const float*>self.own(kept.base)
            diffusion.source_values = <const float*>self.own(values.base)
            mode = enter_float_mode(True)  # as in a tick
            for k in range(self.cells):
                kept[k] = keep - diffusion.rate * kept[k]
            for k in range(diffusion.num_sources):
                values[k] = clip(values[k], diffusion.low, diffusion.high)
            leave_float_mode(mode, True)
            diffusion += 1
        self.reserve_workspace((self.cells + 1) * <int>GROUP * sizeof(float))  # the ticks are done with it by then
        return 0

    cdef void restore_initial(self, Py_ssize_t i) noexcept nogil:
        cdef const CompiledField* fields = self.compiled[self.lattice_index[i]].fields
        cdef Py_ssize_t k, start = 0, stop
        cdef float* values
        cdef float fill
        for k in range(self.num_fields):
            values, stop, fill = self.values(i, k), fields[k].size, fields[k].fill
            if fields[k].initial != NULL:
                memcpy(values, fields[k].initial, stop * sizeof(float))
            else:
                for c in range(start, stop):  # operant: independent
                    values[c] = fill

    cdef bint run_on_reset(self, Py_ssize_t i) noexcept nogil:
        """Run the propagators of ``on_reset``, as tick 0. If one fails, report that and return false."""
        cdef const CompiledLattice* lattice = &self.compiled[self.lattice_index[i]]
        cdef Tick tick
        cdef Py_ssize_t k
        for k in range(lattice.num_on_reset):
            self.init_tick(i, &tick)
            tick.id = 0
            if not self.run_program(&lattice.on_reset[k], i, &tick, NULL, 0, NULL):
                return False
        return True

    cdef void init_tick(self, Py_ssize_t i, Tick* tick) noexcept nogil:
        """Fill in what stays the same throughout a hook."""
        cdef float* workspace = <float*>self.workspace(i)
        cdef int k
        tick.reads, tick.cells, tick.kernel = <const float**>workspace, self.cells, <PyObject*>self
        for k in range(<int>SPARES):
            tick.spare[k] = workspace + self.first_spare + k * self.spare_length

    cdef bint run_program(self, const CompiledLattice* lattice, Py_ssize_t i, Tick* tick, Write* writes,
                          Py_ssize_t count, double* times) noexcept nogil:
        """Run world i's tick number ``tick.id``. If it fails, report that, undo it and return false."""
        cdef const CompiledField* fields = lattice.fields
        cdef const Instruction* op
        cdef const Stage* stage
        cdef const float** arguments = tick.reads
        cdef float* slots = <float*>arguments + self.first_slot
        cdef float* value
        cdef Py_ssize_t k
        cdef double began = 0 if times == NULL else now()
        cdef word key = 0
        cdef word stream[2]
        if lattice.random:
            memcpy(stream, self.stream(i), sizeof(stream))
            key = draw_bits(stream)
        tick.world, tick.dt, tick.failure = i, lattice.dt, NULL

        # Commands on a field that has a writer edit its old values.
        for k in range(count):
            if writes[k].field >= 0 and fields[writes[k].field].has_writer:
                value = self.values(i, writes[k].field) + writes[k].index
                writes[k].replaced, value[0] = value[0], writes[k].value
        lap(times, 0, &began)

        for k in range(lattice.num_instructions):
            op = &lattice.instructions[k]
            if op.code == SAVE or op.code == COPY:
                memcpy(slots + op.b, self.values(i, op.a), fields[op.a].size * sizeof(float))
            elif op.code == CLEAR:
                memset(self.values(i, op.a), 0, fields[op.a].size * sizeof(float))
            elif op.code == APPLY_COMMANDS:
                apply_commands(self.values(i, op.a), op.a, writes, count)
            elif op.code == PASS_SLOT:
                arguments[op.a] = slots + op.b
            elif op.code == PASS_FIELD:
                arguments[op.a] = self.values(i, op.b)
            else:
                stage = &lattice.stages[op.a]
                tick.previous = arguments + stage.num_reads
                tick.writes = <float**>tick.previous + stage.num_previous
                tick.key = hash_bits(key, op.b) if stage.random else 0
                lap(times, 1, &began)
                (<Propagator>stage.propagator).apply(tick)
                lap(times, 2 + op.a, &began)
                if lattice.can_fail and tick.failure != NULL:
                    self.fail(i, tick.failure)
                    self.undo_tick(lattice, i, slots, writes, count)
                    return False

        # Until now, the fields that no propagator writes have held their old values.
        self.fade(lattice, i, i + 1)
        if lattice.random:
            memcpy(self.stream(i), stream, sizeof(stream))
        lap(times, 1, &began)
        for k in range(count):
            if writes[k].field >= 0 and not fields[writes[k].field].has_writer:
                self.values(i, writes[k].field)[writes[k].index] = writes[k].value
        lap(times, 0, &began)
        return True

    cdef void undo_tick(self, const CompiledLattice* lattice, Py_ssize_t i, const float* slots, const Write* writes,
                        Py_ssize_t count) noexcept nogil:
        cdef const Instruction* op = lattice.instructions
        cdef Py_ssize_t k
        while op.code == SAVE:
            memcpy(self.values(i, op.a), slots + op.b, lattice.fields[op.a].size * sizeof(float))
            op += 1
        for k in range(count - 1, -1, -1):
            if writes[k].field >= 0 and lattice.fields[writes[k].field].has_writer:
                self.values(i, writes[k].field)[writes[k].index] = writes[k].replaced

    cdef void finish_group(self, const Py_ssize_t* worlds, int count, const Tick* tick) noexcept nogil:
        """Run the diffusion that these worlds' ticks left out."""
        cdef Py_ssize_t k
        if count == 0:
            return
        for k in range(self.num_diffusions):
            diffuse_group(<const Diffusion*>self.diffusions + k, worlds, count, <void*>tick.reads)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.restore_initial(i)
        self.commands.clear(i)
        self.run_on_reset(i)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Tick tick
        cdef Write* writes = NULL
        cdef Py_ssize_t ticked[GROUP]
        cdef Py_ssize_t i = start, count, end
        cdef int num_ticked
        cdef bint in_group, succeeded
        self.init_tick(start, &tick)
        while i < stop:
            end, num_ticked = min(i + <Py_ssize_t>GROUP, stop), 0
            in_group = self.is_group(end - i) and self.commands.times(i) == NULL
            while i < end:  # not `for`: the worlds take turns with the workspace
                count = self.commands.open(i, &writes)
                if count < 0:
                    self.fail(i, "it is disabled after three failures in a row. Reset it.")
                else:
                    tick.id = self.tick(i)
                    succeeded = self.run_tick(i, &tick, writes, count, self.commands.times(i), in_group)
                    self.commands.close(i, not succeeded)
                    ticked[num_ticked] = i
                    num_ticked += succeeded
                i += 1
            if in_group:
                self.finish_group(ticked, num_ticked, &tick)
