# How a kernel without actions takes commands. It keeps a CommandQueue in its `commands` attribute.
# For each world, `step` calls `open`, applies the writes, and calls `close`; `reset` calls `clear`.

from operant.engine.kernel cimport Kernel
from operant.engine.random cimport word

cdef extern from "operant_system.h" nogil:
    double now "operant_now"() noexcept     # seconds, for `CommandQueue.times`

# A change to one value.
cdef struct Write:
    int field               # its id, or -1 if the command was rejected: skip it
    float value
    Py_ssize_t index        # cell * components + component
    float replaced          # the kernel's to use, for undoing it
    # The engine's own.
    int reason, priority
    Py_ssize_t place
    word source, sequence

cdef enum Outcome:
    NOT_RUN
    APPLIED
    ROLLED_BACK

cdef enum Count:
    QUEUE_FULL_REJECTIONS
    TICK_DISABLED_REJECTIONS
    ROLLBACK_EVENTS
    TICK_DISABLED_TRANSITIONS
    FAILURES_IN_A_ROW
    NUM_COUNTS

cdef enum:
    MOST_FAILURES = 3       # in a row; then the world is disabled until it is reset


cdef class CommandQueue:
    cdef readonly bint fallible
    cdef Py_ssize_t num_worlds, num_fields, width
    cdef const long long[::1] capacity, components, sizes, strides
    cdef const int[::1] lookup
    cdef bint has_lookup
    cdef dict ids
    cdef object stages, count_array, time_array
    cdef long long[:, ::1] counts   # [world, Count]

    # This step's. The arrays are new each step, since its receipts are read from them later.
    cdef object write_array, first_array, outcome_array
    cdef Write* writes              # by world, in the order of their receipts
    cdef Py_ssize_t* first          # [world + 1]; null if there are no commands
    cdef unsigned char* outcomes
    cdef double* time_rows
    cdef Py_ssize_t num_times

    cdef int load(self, commands, Kernel kernel, bint profile) except -1
    cdef int load_lists(self, lists, Kernel kernel) except -1
    cdef int load_columns(self, columns, Kernel kernel) except -1
    cdef int reserve(self) except -1
    cdef int field_id(self, field) except -2
    cdef void admit(self, Write* write, Py_ssize_t world, long long field, const long long* coord, Py_ssize_t width,
                    long long component, bint expired) noexcept

    # World i's writes in the order to apply them, and their number; or -1 if the world is disabled.
    cdef inline Py_ssize_t open(self, Py_ssize_t i, Write** writes) noexcept nogil:
        cdef Py_ssize_t count = 0
        if self.first != NULL:
            writes[0], count = self.writes + self.first[i], self.first[i + 1] - self.first[i]
        if self.fallible and self.counts[i, <int>FAILURES_IN_A_ROW] >= MOST_FAILURES:
            self.counts[i, <int>TICK_DISABLED_REJECTIONS] += count
            return -1
        if count and count > self.capacity[i]:
            self.counts[i, <int>QUEUE_FULL_REJECTIONS] += count - self.capacity[i]
        return count

    cdef inline void close(self, Py_ssize_t i, bint failed) noexcept nogil:
        if self.first != NULL:
            self.outcomes[i] = ROLLED_BACK if failed else APPLIED
        if failed:
            self.counts[i, <int>ROLLBACK_EVENTS] += 1
            self.counts[i, <int>FAILURES_IN_A_ROW] += 1
            self.counts[i, <int>TICK_DISABLED_TRANSITIONS] += self.counts[i, <int>FAILURES_IN_A_ROW] == MOST_FAILURES
        elif self.fallible:
            self.counts[i, <int>FAILURES_IN_A_ROW] = 0

    cdef inline void clear(self, Py_ssize_t i) noexcept nogil:
        cdef int k
        for k in range(<int>NUM_COUNTS):
            self.counts[i, k] = 0

    # Where world i adds up its seconds: commands, publishing, then each stage. Null unless profiling.
    cdef inline double* times(self, Py_ssize_t i) noexcept nogil:
        return NULL if self.time_rows == NULL else self.time_rows + i * self.num_times
