"""Moves whole worlds between two batches whose state tables match."""

cimport cython
from libc.string cimport memcmp, memcpy

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine._runtime.scheduler cimport Scheduler
from operant.engine._runtime.streams cimport FOR_COPIES, FOR_NOISE_KEYS, FOR_WRAPPERS, seed_streams
from operant.engine.random cimport hash_bits, to_unit, word

import numpy as np

from operant.engine._state.table import Writer
from operant.engine.errors import ArgumentError

cnp.import_array()

# One array that is indexed by world alone, in both batches.
cdef struct Pair:
    const char* source
    char* target
    Py_ssize_t size

# Consecutive worlds that become copies of one.
cdef struct Run:
    Py_ssize_t source, start, stop

# One component of a noise key.
cdef struct Key:
    char* data
    Py_ssize_t stride, size     # in bytes
    bint is_float


cdef inline void fill(char* target, const char* row, Py_ssize_t size, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef char value[16]  # a local cannot alias the target, so the loop vectorizes
    memcpy(value, row, size)
    for i in range(start, stop):
        memcpy(target + i * size, value, size)


cdef inline void fill_runs(char* target, const char* rows, Py_ssize_t size, const Run* runs, Py_ssize_t count,
                           bint gathered) noexcept nogil:
    for k in range(count):
        fill(target, rows + (k if gathered else runs[k].source) * size, size, runs[k].start, runs[k].stop)


cdef void copy_column(const Pair* pair, const Run* runs, Py_ssize_t count, char* scratch) noexcept nogil:
    """With ``scratch``, every row is read before any is written."""
    cdef const char* rows = pair.source
    cdef const char* row
    cdef Py_ssize_t size = pair.size
    cdef bint gathered = scratch != NULL
    if gathered:
        for k in range(count):
            memcpy(scratch + k * size, rows + runs[k].source * size, size)
        rows = scratch
    # A size known to the compiler is one move, not a call.
    if size == 1:
        fill_runs(pair.target, rows, 1, runs, count, gathered)
    elif size == 2:
        fill_runs(pair.target, rows, 2, runs, count, gathered)
    elif size == 4:
        fill_runs(pair.target, rows, 4, runs, count, gathered)
    elif size == 8:
        fill_runs(pair.target, rows, 8, runs, count, gathered)
    elif size == 16:
        fill_runs(pair.target, rows, 16, runs, count, gathered)
    else:
        for k in range(count):
            row = rows + (k if gathered else runs[k].source) * size
            for i in range(runs[k].start, runs[k].stop):
                memcpy(pair.target + i * size, row, size)


cdef bint any_differs(const Pair* pairs, Py_ssize_t num_pairs, const Run* runs, Py_ssize_t count,
                      bint targets_are_alike) noexcept nogil:
    """Whether copying these columns would change anything."""
    cdef const Pair* pair
    for p in range(num_pairs):
        pair = &pairs[p]
        for k in range(count):
            for i in range(runs[k].start, runs[k].start + 1 if targets_are_alike else runs[k].stop):
                if memcmp(pair.target + i * pair.size, pair.source + runs[k].source * pair.size, pair.size):
                    return True
    return False


cdef inline void store_key(const Key* key, Py_ssize_t i, word bits) noexcept nogil:
    cdef char* place = key.data + i * key.stride
    if not key.is_float:
        memcpy(place, &bits, key.size)
    elif key.size == 8:
        (<double*>place)[0] = to_unit(bits)
    else:
        (<float*>place)[0] = <float>to_unit(bits >> 40 << 40)  # 24 bits, which cannot round up to 1


cdef object paired_columns(source_fields, target_fields):
    pairs = [(origin, place, size) for source, target in zip(source_fields, target_fields, strict=True)
             for (origin, size), (place, _) in zip(source.columns(), target.columns(), strict=True) if size]
    return np.array(pairs, np.intp).reshape(-1, 3)


cdef object world_fields(Scheduler scheduler):
    return [entry.field for entry in scheduler.table.written_by(Writer.KERNEL, Writer.ENGINE)]


@cython.final
cdef class Copier:
    """Made for one source and one target, and holds neither. Call it with both of their locks held."""

    cdef cnp.ndarray state, settings    # of Pair
    cdef cnp.ndarray keys               # of Key
    cdef Py_ssize_t num_keys, widest
    cdef tuple objects, constants       # pairs of entries in the two state tables

    def __init__(self, Scheduler source not None, Scheduler target not None):
        kinds = "parameter", "derived"
        self.state = paired_columns(world_fields(source), world_fields(target))
        self.settings = paired_columns(source.layout.of_kind(*kinds), target.layout.of_kind(*kinds))
        self.widest = max(self.state[:, 2].max(), self.settings[:, 2].max(initial=0))
        self.objects = tuple(zip(source.table.written_by(Writer.CALLBACK), target.table.written_by(Writer.CALLBACK)))
        self.constants = tuple(zip(source.table.written_by(Writer.NOBODY), target.table.written_by(Writer.NOBODY)))

        columns = [field.view[(slice(None), *component)] for field in target.layout.of_kind("state")
                   if field.is_noise_key for component in np.ndindex(field.shape)]
        self.keys, self.num_keys = np.zeros((len(columns) + 1) * sizeof(Key), np.uint8), len(columns)
        cdef Key* key = <Key*>address(self.keys)
        for column in columns:
            key.data, key.stride, key.size = <char*>address(column), column.strides[0], column.itemsize
            key.is_float = column.dtype.kind == "f"
            key += 1

    def copy(self, Scheduler source not None, Scheduler target not None, src, dst, seeds):
        """``src`` is an int or an array, and ``dst`` an array or None for all.

        ``seeds`` is None, an int, or an array with one for each copy.
        The arrays are the caller's own, contiguous, and checked.
        """
        cdef Py_ssize_t count = target.tiles.num_worlds if dst is None else len(dst)
        cdef Py_ssize_t num_runs = 1
        cdef Run whole
        cdef Run* runs = &whole
        cdef const Py_ssize_t* places = NULL if dst is None else <const Py_ssize_t*>address(dst)
        cdef char* scratch = NULL
        if dst is None and isinstance(src, int):
            whole.source, whole.start, whole.stop = src, 0, count
        else:
            origins = np.full(count, src, np.intp) if isinstance(src, int) else src
            run_memory = np.empty((count, 3), np.intp)
            runs = <Run*>address(run_memory)
            num_runs = list_runs(<const Py_ssize_t*>address(origins), places, count, runs)
        if source is target:
            scratch_memory = np.empty(num_runs * self.widest, np.uint8)
            scratch = <char*>address(scratch_memory)
        rows = slice(None) if dst is None else dst
        for ours, theirs in self.constants:
            check_constant(ours, theirs, src, rows, count)

        cdef const Pair* state = <const Pair*>address(self.state)
        cdef const Pair* settings = <const Pair*>address(self.settings)
        cdef Py_ssize_t num_state = len(self.state), num_settings = len(self.settings)
        cdef long long* episode_start = target.tiles.episode_start
        cdef long long shift = target.tiles.clock - source.tiles.clock  # a tick is a distance from the batch's clock
        cdef bint settings_differ = any_differs(settings, num_settings, runs, num_runs,
                                                target.context.shared_parameters != 0)
        with nogil:
            for p in range(num_state):
                copy_column(&state[p], runs, num_runs, scratch)
            if settings_differ:
                for p in range(num_settings):
                    copy_column(&settings[p], runs, num_runs, scratch)
            if shift:
                for k in range(num_runs):
                    shift_starts(episode_start, shift, runs[k].start, runs[k].stop)
        for ours, theirs in self.objects:
            theirs.rows[rows] = ours.rows[np.broadcast_to(src, count)]
        if seeds is not None:
            own_seeds = seeds_of_copies(seeds, count)
            self.reseed(target, places, <const word*>address(own_seeds), count)

        target.tiles.forget_history()
        if target.watched_settings or target.watched_stepped:
            target.layout.watched.keep(True)
        if settings_differ or target.hooks.has_observe:
            target.refresh(settings_differ)

    cdef void reseed(self, Scheduler target, const Py_ssize_t* places, const word* seeds, Py_ssize_t count) noexcept:
        cdef const Key* keys = <const Key*>cnp.PyArray_DATA(self.keys)
        cdef word* streams = target.kernel.stream(0)
        cdef word* first = target.tiles.action_streams[0]
        cdef word* second = target.tiles.action_streams[1]
        cdef Py_ssize_t i, k, c
        if places == NULL:
            for i in range(count):  # operant: independent
                seed_streams(seeds[i], streams + 2 * i, first + i, second + i)
        else:
            for k in range(count):
                i = places[k]
                seed_streams(seeds[k], streams + 2 * i, first + i, second + i)
        if self.num_keys == 0 and target.hooks.wrappers is None:
            return
        for k in range(count):
            i, seed = (k if places == NULL else places[k]), seeds[k]
            if target.hooks.wrappers is not None:
                target.hooks.wrappers.seed(i, hash_bits(seed, FOR_WRAPPERS))
            for c in range(self.num_keys):
                store_key(&keys[c], i, hash_bits(hash_bits(seed, FOR_NOISE_KEYS), c))


cdef object seeds_of_copies(given, Py_ssize_t count):
    """They are hashed, or a copy would repeat the draws of any world that was reset with the same seed."""
    result = np.empty(count, np.uint64)
    cdef word* seeds = <word*>address(result)
    cdef const word* each
    cdef word root
    if isinstance(given, int):
        root = hash_bits(given, FOR_COPIES)
        for k in range(count):  # operant: independent
            seeds[k] = hash_bits(root, k)
    else:
        each = <const word*>address(given)
        for k in range(count):  # operant: independent
            seeds[k] = hash_bits(each[k], FOR_COPIES)
    return result


cdef inline void shift_starts(long long* starts, long long shift, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    for i in range(start, stop):
        starts[i] += shift


cdef Py_ssize_t list_runs(const Py_ssize_t* src, const Py_ssize_t* dst, Py_ssize_t count, Run* runs) noexcept:
    cdef Py_ssize_t first = 0, last, num_runs = 0
    while first < count:
        last = first + 1
        while last < count and src[last] == src[first] and (dst == NULL or dst[last] == dst[last - 1] + 1):
            last += 1
        runs[num_runs].source, runs[num_runs].start = src[first], (first if dst == NULL else dst[first])
        runs[num_runs].stop = runs[num_runs].start + last - first
        first, num_runs = last, num_runs + 1
    return num_runs


cdef int check_constant(ours, theirs, src, dst, Py_ssize_t count) except -1:
    origins, places = np.broadcast_to(src, count), np.arange(len(theirs.rows))[dst]
    given, held = [rows.reshape(count, -1).view(np.uint8) for rows in (ours.rows[origins], theirs.rows[places])]
    differing = np.flatnonzero((given != held).any(axis=1))
    if differing.size:
        raise ArgumentError(
            f"a world can be copied only into one with the same constants, but world {origins[differing[0]]} of the "
            f"source and world {places[differing[0]]} differ in {ours.key}")
    return 0
