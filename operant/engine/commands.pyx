"""Commands that set single values: their admission, expiry, order and receipts."""

cimport cython
from libc.stdlib cimport qsort

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine._commands.set_field cimport SetField

from collections.abc import Sequence

import numpy as np

from operant.engine._commands.set_field import NEVER, rebuild_set_field
from operant.engine._commands.set_fields import SetFields
from operant.engine.errors import ArgumentError
from operant.engine.records import PerWorld, Reason, Receipt, WorldMetrics

cnp.import_array()

# Stored pickles and programs look for these here.
globals().update(SetField=SetField, _rebuild=rebuild_set_field)

cdef word LAST = NEVER  # a missing id or sequence number sorts last
cdef int QUEUE_FULL = Reason.QueueFull, STALE = Reason.Stale
cdef int UNSUPPORTED = Reason.UnsupportedCommand, NOT_APPLIED = Reason.NotApplied


cdef inline int group(const Write* write) noexcept nogil:
    return 0 if write.reason == QUEUE_FULL else 1 if write.reason == STALE else 2


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef const Write* a = <const Write*>first
    cdef const Write* b = <const Write*>second
    if group(a) != group(b):
        return group(a) - group(b)
    if group(a) == 2:
        if a.priority != b.priority:
            return -1 if a.priority < b.priority else 1
        if a.source != b.source:
            return -1 if a.source < b.source else 1
        if a.source != LAST and a.sequence != b.sequence:
            return -1 if a.sequence < b.sequence else 1
    return (a.place > b.place) - (a.place < b.place)


cdef inline void put_in_order(Write* writes, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(1, count):
        if compare(&writes[k - 1], &writes[k]) > 0:
            qsort(writes, count, sizeof(Write), compare)
            return


cdef class CommandQueue:
    """Checks and orders each step's commands, for a kernel that takes commands in place of actions.

    You need one only to write such a kernel yourself, since a lattice has its own. Keep it in the kernel's
    ``commands`` attribute. For each world, the ``step`` hook calls ``open``, applies the writes and calls ``close``,
    and the ``reset`` hook calls ``clear``. ``operant/engine/commands.pxd`` declares those methods.

    Parameters
    ----------
    kernel : Kernel
        The kernel, which gains a state field for the counts in ``WorldMetrics``.
    geometry : Geometry
        The cells and the fields that commands address.
    writable : sequence of bool
        Whether commands may write each field of the geometry.
    capacity : int, or one for each world
        The most commands that a world accepts in one step.
    stages : sequence of sequences of str
        The names of the parts of a step that are timed when profiling. Give one sequence for each world, or one for
        all.
    fallible : bool
        Whether a world's step can fail. Three failures in a row disable a world until it is reset.
    """

    def __init__(self, Kernel kernel not None, geometry, writable, capacity, stages, bint fallible):
        if self.ids is not None:
            raise RuntimeError("CommandQueue.__init__ has already run")
        space = geometry.space
        self.num_worlds, self.num_fields, self.width = kernel.num_worlds, len(geometry.fields), len(space.sizes)
        self.ids = {name: k for k, name in enumerate(geometry.fields)}
        self.components = np.array([kernel.view(name)[0].size // space.cell_count * bool(allowed)
                                    for name, allowed in zip(geometry.fields, writable, strict=True)], np.longlong)
        self.sizes, self.strides = np.array(space.sizes, np.longlong), np.array(space.strides, np.longlong)
        self.has_lookup = space.lookup is not None
        if self.has_lookup:
            self.lookup = space.lookup
        self.capacity = np.full(self.num_worlds, capacity, np.longlong)
        self.stages, self.num_times, self.fallible = stages, 2 + max(map(len, stages)), fallible
        self.counts = self.count_array = kernel.state("_counts", np.longlong, <int>NUM_COUNTS, low=0, high=2**62,
                                                      world_major=True)

    cdef int load(self, commands, Kernel kernel, bint profile) except -1:
        """Check and order the next step's commands. No world changes."""
        if self.count_array is None or self.num_worlds != kernel.num_worlds:
            raise TypeError("the kernel's CommandQueue was not made for it")
        self.first, self.write_array, self.first_array, self.outcome_array = NULL, None, None, None
        if profile:
            self.time_array = np.zeros((self.num_worlds, self.num_times))
            self.time_rows = <double*>address(self.time_array)
        if commands is None:
            return 0
        if isinstance(commands, SetFields):
            return self.load_columns(commands, kernel)
        if not isinstance(commands, Sequence) or isinstance(commands, (str, bytes)):
            raise ArgumentError(f"commands must be a list for each world, SetFields or None, but is {commands!r:.80}")
        if len(commands) != self.num_worlds:
            raise ArgumentError(f"there must be one list of commands for each of {self.num_worlds} worlds, "
                                f"but there are {len(commands)}")
        return self.load_lists(commands if type(commands) is list else list(commands), kernel)

    cdef int reserve(self) except -1:
        """Make room for the writes that ``first_array`` counts."""
        cdef Py_ssize_t* first = <Py_ssize_t*>address(self.first_array)
        self.write_array = np.empty(first[self.num_worlds] * sizeof(Write), np.uint8)
        self.outcome_array = np.zeros(self.num_worlds, np.uint8)
        self.writes, self.outcomes = <Write*>address(self.write_array), <unsigned char*>address(self.outcome_array)
        self.first = first
        return 0

    cdef int field_id(self, field) except -2:
        if isinstance(field, str):
            return self.ids.get(field, -1)
        return field if 0 <= field < self.num_fields else -1

    cdef int load_lists(self, lists, Kernel kernel) except -1:
        cdef Py_ssize_t i, k, count, total = 0
        cdef list rows = lists
        cdef SetField command
        cdef Write* write
        cdef int field = -1
        self.first_array = np.empty(self.num_worlds + 1, np.intp)
        cdef Py_ssize_t* first = <Py_ssize_t*>address(self.first_array)
        for i in range(self.num_worlds):
            with cython.boundscheck(True):
                row = rows[i]
            if type(row) is not list and type(row) is not tuple:
                raise ArgumentError(f"commands[{i}] must be a list of commands, but is {row!r:.80}")
            first[i] = total
            total += len(<list>row) if type(row) is list else len(<tuple>row)
        first[self.num_worlds] = total
        if not total:
            return 0
        self.reserve()
        name = None
        for i in range(self.num_worlds):
            count = first[i + 1] - first[i]
            for k in range(count):
                with cython.boundscheck(True):  # another thread may have shortened a list
                    item = rows[i][k]
                write = &self.writes[first[i] + k]
                write.place = k
                if type(item) is not SetField:
                    write.field, write.priority, write.source = -1, 0, LAST
                    write.reason = QUEUE_FULL if k >= self.capacity[i] else UNSUPPORTED
                    continue
                command = <SetField>item
                if command.field is not name:
                    name, field = command.field, self.field_id(command.field)
                write.value, write.priority = command.value, command.priority_class
                write.source, write.sequence = command.source, command.sequence
                self.admit(write, i, field, command.coordinates, command.width, command.component,
                           command.expires_after_tick <= <word>kernel.tick(i))
            put_in_order(self.writes + first[i], count)
        return 0

    cdef int load_columns(self, columns, Kernel kernel) except -1:
        cdef const long long[::1] worlds = columns.worlds_in(self.num_worlds)
        cdef const long long[:, ::1] coords = columns.coords
        cdef const float[::1] values = columns.values
        cdef const long long[:] fields, components, priorities
        cdef const word[:] expiries, sources, sequences
        cdef Py_ssize_t i, k, count = worlds.shape[0]
        cdef long long field = -1, component = 0
        cdef word expiry = LAST
        cdef Write* write
        # The rarer columns are None where they were not given.
        cdef bint by_row = isinstance(columns.field, np.ndarray)
        fields = columns.field if by_row else None
        if not by_row:
            field = self.field_id(columns.field)
        components, priorities, expiries = columns.component, columns.priority_class, columns.expires_after_tick
        sources, sequences = columns.source_id, columns.source_seq
        for name, column in vars(columns).items():
            if isinstance(column, np.ndarray) and len(column) != count:
                raise ArgumentError(f"SetFields has {count} commands, but its {name} now has {len(column)} rows")

        self.first_array = np.zeros(self.num_worlds + 1, np.intp)
        cdef Py_ssize_t* first = <Py_ssize_t*>address(self.first_array)
        cdef Py_ssize_t[::1] filled = np.zeros(self.num_worlds, np.intp)
        for k in range(count):
            if not 0 <= worlds[k] < self.num_worlds:
                raise ArgumentError(f"worlds[{k}] is {worlds[k]}, but the worlds are 0 to {self.num_worlds - 1}")
            first[worlds[k] + 1] += 1
        for i in range(self.num_worlds):
            first[i + 1] += first[i]
        self.reserve()
        for k in range(count):
            i = worlds[k]
            write = &self.writes[first[i] + filled[i]]
            write.place, write.value = filled[i], values[k]
            filled[i] += 1
            write.priority = 0 if priorities is None else <int>priorities[k]
            write.source = LAST if sources is None else sources[k]
            write.sequence = LAST if sequences is None else sequences[k]
            if by_row:
                field = fields[k]
            if components is not None:
                component = components[k]
            if expiries is not None:
                expiry = expiries[k]
            self.admit(write, i, field, &coords[k, 0], coords.shape[1], component, expiry <= <word>kernel.tick(i))
        for i in range(self.num_worlds):
            put_in_order(self.writes + first[i], filled[i])
        return 0

    cdef void admit(self, Write* write, Py_ssize_t world, long long field, const long long* coord, Py_ssize_t width,
                    long long component, bint expired) noexcept:
        """Give the write its field and index, or the reason why it has none."""
        cdef Py_ssize_t k, cell = 0
        write.field = -1
        write.reason = QUEUE_FULL if write.place >= self.capacity[world] else STALE if expired else NOT_APPLIED
        if write.reason != NOT_APPLIED or width != self.width:
            return
        if not 0 <= field < self.num_fields or not 0 <= component < self.components[field]:
            return
        for k in range(width):
            if not 0 <= coord[k] < self.sizes[k]:
                return
            cell += coord[k] * self.strides[k]
        if self.has_lookup:
            cell = self.lookup[cell]
        if cell >= 0:
            write.field, write.index, write.reason = field, cell * self.components[field] + component, 0

    def receipts(self, ticks):
        """Return each world's list of ``Receipt`` for the last step, given the worlds' ticks after that step."""
        if self.first == NULL:
            return PerWorld(self.num_worlds, lambda i: [])
        writes, first, outcomes = self.write_array, self.first_array, self.outcome_array
        ticks = ticks.copy()  # the caller may write to its own
        return PerWorld(self.num_worlds, lambda i: list_receipts(writes, first, outcomes, i, int(ticks[i])))

    def metrics(self, micros, memory_bytes):
        """Return each world's ``WorldMetrics`` for the last step, given its time in microseconds or ``None``."""
        counts, times, stages = self.count_array.copy(), self.time_array, self.stages

        def record(i):
            totals = counts[i, :<int>FAILURES_IN_A_ROW].tolist()
            if micros is None:
                return WorldMetrics(None, memory_bytes, None, None, None, *totals)
            commands, publishing, *rest = (times[i] * 1e6).tolist()
            each = tuple(zip(stages[i % len(stages)], rest))
            return WorldMetrics(float(micros[i]), memory_bytes, commands, each, publishing, *totals)

        return PerWorld(self.num_worlds, record)


@cython.boundscheck(True)
cdef list list_receipts(write_array, const Py_ssize_t[::1] first, const unsigned char[::1] outcomes, Py_ssize_t i,
                        tick):
    cdef const Write* writes = <const Write*>address(write_array)
    if outcomes[i] == NOT_RUN:
        return [Receipt(False, Reason.TickDisabled, 0, k) for k in range(first[i + 1] - first[i])]
    receipts = []
    for k in range(first[i], first[i + 1]):
        reason = Reason(writes[k].reason)
        if not reason and outcomes[i] == ROLLED_BACK:
            reason = Reason.TickRollback
        accepted = reason in (Reason.Applied, Reason.Stale, Reason.TickRollback)
        receipts.append(Receipt(accepted, reason, 0 if reason else tick, writes[k].place))
    return receipts
