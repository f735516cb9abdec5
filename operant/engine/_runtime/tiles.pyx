"""Everything that happens to one tile of worlds: dynamics, time limits, restarts and outputs.

Nothing here depends on which thread runs a tile, or when.
"""

cimport cython
from libc.limits cimport LLONG_MAX, LLONG_MIN
from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcpy, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine._observe.lines cimport finish_streaming
from operant.engine._runtime.actions cimport ActionLoader
from operant.engine._runtime.flags cimport list_set
from operant.engine._runtime.job cimport output, write_finals, write_planned, write_restarted
from operant.engine._runtime.outputs cimport (
    DEPARTED,
    FIRST_PLANNED,
    NEXT_STEP,
    RESTARTED,
    REWARD,
    SAME_STEP,
    TERMINATED,
    TRUNCATED,
    Mode,
)
from operant.engine._runtime.rows cimport MAX_ROWS, swap_rows
from operant.engine._runtime.sources cimport ActionSource
from operant.engine._runtime.streams cimport FOR_WRAPPERS, seed_streams
from operant.engine._runtime.system cimport now, prefetch, stay_scalar
from operant.engine._runtime.timer cimport IN_OUTPUTS, IN_WRAPPERS
from operant.engine._runtime.wrappers cimport IDLE, STARTED, STEPPED
from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.engine.random cimport hash_bits

import numpy as np

cnp.import_array()

ctypedef fused flag:
    short
    int


cdef inline void add_exactly(double* total, double term) noexcept nogil:
    """Add to ``total[0]``, and its rounding error to ``total[1]``: Knuth's two-sum."""
    cdef double old = total[0], new = old + term, added = new - old
    total[0] = new
    total[1] += (old - (new - added)) + (term - added)


cdef inline void add_truncations(const int* flags, unsigned char* truncated, unsigned char* ended, Py_ssize_t start,
                                 Py_ssize_t stop) noexcept nogil:
    for i in range(start, stop):  # operant: independent
        truncated[i] |= flags[i] != 0
        ended[i] |= flags[i] != 0


cdef inline bint any_nonzero(const flag* flags, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef flag found = 0
    for i in range(start, stop):  # operant: independent
        found |= flags[i]
    return found != 0


cdef inline void add_discounted(double* returns, const float* rewards, double discount, Py_ssize_t start,
                                Py_ssize_t stop) noexcept nogil:
    for i in range(start, stop):  # operant: independent
        returns[i] += discount * rewards[i]


cdef inline void collect_rewards(float* rewards, double* episode_return, double* returns, double discount,
                                 Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    for i in range(start, stop):  # operant: independent
        episode_return[i] += rewards[i]
        returns[i] += discount * rewards[i]
        rewards[i] = 0


@cython.final
cdef class Tiles:
    def __init__(self, Hooks hooks not None, table, totals, limit, int threads):
        cdef Kernel kernel = hooks.kernel
        layout = kernel._tiles.layout
        layout.check_memory(threads=threads)
        self.kernel, self.context, self.memory = kernel, kernel._tiles, [layout]
        self.num_worlds, self.size, self.count = layout.num_worlds, layout.tile_size, layout.num_tiles
        self.limit = LLONG_MAX if limit is None else limit
        self.live_only, self.flush = layout.live_only, layout.flush_subnormals
        self.hooks, self.timer, self.wrappers = hooks, hooks.timer, hooks.wrappers
        self.repeater = Repeater(layout) if layout.wrapping.repeats > 1 else None
        self.context.episode_start = layout.kernel_starts.storage

        internals = {name: field.storage for name, field in layout.internals.items()}
        self.agents, self.pitch = internals["reward"].shape
        self.reward = <float*>address(internals["reward"])
        self.episode_return = <double*>address(internals["episode_return"])
        self.terminated = <short*>address(internals["terminated"])
        self.ended = <unsigned char*>address(internals["ended"])
        self.episode_start = <long long*>address(internals["episode_start"])
        self.action_streams[0] = <word*>address(internals["action_stream"][0])
        self.action_streams[1] = <word*>address(internals["action_stream"][1])
        if layout.truncations is not None:
            self.truncated = <int*>address(layout.truncations.storage)
        if "leaving" in internals:
            self.leaving = <short*>address(internals["leaving"])
            self.departed = <unsigned char*>address(internals["departed"])
        self.oldest = <long long*>self.keep(np.zeros(self.count, np.longlong))
        self.totals, self.sum_size = <double*>self.keep(totals.rows), layout.sum_size

        changing = table.kernel_columns()
        infos = np.array([column for field in layout.of_kind("info") for column in field.columns()], np.intp)
        self.changing, self.num_changing = <Column*>self.keep(changing), len(changing)
        self.infos, self.num_infos = <Column*>self.keep(infos), len(infos)
        self.saved_bytes = 0 if self.live_only else min(self.size, self.num_worlds) * changing[:, 1].sum()
        self.saved = <char*>self.keep(np.empty(threads * self.saved_bytes + 1, np.uint8))

        self.workspace_bytes = layout.workspace_bytes
        memory = np.zeros(threads * self.workspace_bytes + 64, np.uint8)
        self.workspaces = <char*>address(memory[-memory.ctypes.data % 64:])
        by_tile = np.full(self.count, <size_t>self.workspaces, np.uintp)
        layout.workspaces = memory, by_tile  # the kernel may outlive this
        self.context.workspaces = <void**>address(by_tile)

    cdef void* keep(self, array) except NULL:
        self.memory.append(array)
        return address(array)

    cdef void forget_history(self) noexcept:
        """Assume nothing about the worlds' ticks and ends, which have been written from outside."""
        self.any_ended = True
        for tile in range(self.count):
            self.oldest[tile] = LLONG_MIN

    cdef void move_clock(self, int steps) noexcept:
        self.clock += steps
        if self.repeater is None:
            self.context.clock = self.clock

    cdef void run(self, Phase phase, Py_ssize_t first, Py_ssize_t last, int thread) noexcept nogil:
        """Do one phase for the tiles from ``first`` up to ``last``."""
        cdef char* saved = self.saved + thread * self.saved_bytes
        cdef uint64_t mode = enter_float_mode(self.flush)
        cdef Tile tile
        cdef bint may_stream = self.job.source == NULL and self.job.mode == SAME_STEP and last - first > 1
        tile.share = (last - first) * self.size if may_stream and phase != LOAD else 0
        for index in range(first, last):
            tile.index, tile.step = index, self.job.step
            tile.start, tile.stop = index * self.size, min((index + 1) * self.size, self.num_worlds)
            if self.workspace_bytes:
                self.context.workspaces[index] = self.workspaces + thread * self.workspace_bytes
            if phase == LOAD:
                for k in range(self.job.num_loaders):
                    if (<ActionLoader>self.job.loaders[k]).load(tile.start, tile.stop):
                        self.job.refused = True
            elif phase == STEP:
                self.take_step(&tile, saved)
                self.finish_step(&tile)
            elif phase == RUN_AHEAD:
                self.run_ahead(&tile, saved, thread)
            elif phase == ACT:
                (<ActionSource>self.job.source).act(tile.start, tile.stop, tile.step, thread)
            elif phase == AFTER_STEP:
                self.end_step_ahead(&tile, thread)
            elif phase == ADVANCE:
                self.advance(&tile, saved, self.job.repeat)
            elif phase == ADVANCE_AND_OBSERVE:
                self.advance(&tile, saved, self.job.repeat)
                self.hooks.observe_kernel(tile.start, tile.stop)
            elif phase == FINISH:
                self.finish_step(&tile)
            elif phase == RESET:
                self.reset(&tile)
            elif phase == WRITE:
                self.write_observations(&tile)
            elif phase == OBSERVE:
                self.hooks.observe(tile.start, tile.stop)
            elif phase == OBSERVE_KERNEL:
                self.hooks.observe_kernel(tile.start, tile.stop)
            elif phase == DERIVE:
                self.hooks.derive(tile.start, tile.stop)
            elif phase == BEGIN_REPEAT:
                self.repeater.begin(tile.start, tile.stop, self.job.repeat)
            elif phase == END_REPEAT:
                self.end_repeat(&tile, self.job.repeat)
            elif phase == COUNT:
                self.count_only(&tile)
            elif phase == MEASURE or phase == MEASURE_RESET:
                self.measure(&tile, phase == MEASURE)
            elif phase == STEP_AND_MEASURE:
                self.take_step(&tile, saved)
                self.count_only(&tile)
                self.measure(&tile, True)
            elif phase == WRITE_MEASURED:
                self.write_measured(&tile)
            else:
                self.measure_restarted(&tile)
        if tile.share:
            finish_streaming()
        leave_float_mode(mode, self.flush)

    cdef void run_ahead(self, Tile* tile, char* saved, int thread) noexcept nogil:
        cdef const char** failures = self.context.failures
        while tile.step < self.job.last_step:
            if self.may_step_plainly(tile):
                self.step_plainly(tile, thread)
            else:
                (<ActionSource>self.job.source).act(tile.start, tile.stop, tile.step, thread)
                self.age(tile, 1)
                self.take_step(tile, saved)
            if self.job.is_unwatched and tile.step + 1 < self.job.last_step:
                self.count_only(tile)
                if not self.job.skips_observe:
                    self.hooks.observe(tile.start, tile.stop)
            else:
                self.finish_step(tile)
            self.end_step_ahead(tile, thread)
            if self.context.failed:
                for i in range(tile.start, tile.stop):
                    if self.job.first_failures[i] == NULL:
                        self.job.first_failures[i] = failures[i]
                    failures[i] = NULL
            tile.step += 1

    cdef inline bint may_step_plainly(self, const Tile* tile) noexcept nogil:
        if not self.job.is_unwatched or self.job.seconds != NULL or self.context.failed:
            return False
        if self.wrappers is not None or self.repeater is not None or self.leaving != NULL:
            return False
        return memchr(self.ended + tile.start, True, tile.stop - tile.start) == NULL

    cdef void step_plainly(self, Tile* tile, int thread) noexcept nogil:
        """Take steps with no bookkeeping but the returns, up to the last or one that may end a world.

        That step is advanced, and left for the caller to finish.
        """
        cdef Py_ssize_t start = tile.start, stop = tile.stop
        cdef long long ahead = 0  # of the kernel's clock, which a lone thread may move in place of ageing the tile
        while True:
            (<ActionSource>self.job.source).act(start, stop, tile.step, thread)
            if self.job.is_alone:
                ahead += 1
                self.context.clock += 1
            else:
                self.age(tile, 1)
            self.hooks.step(start, stop)
            if tile.step + 1 == self.job.last_step or self.oldest[tile.index] <= self.clock + ahead - self.limit:
                break
            if self.context.failed or any_nonzero(self.terminated, start, stop):
                break
            if self.truncated != NULL and any_nonzero(self.truncated, start, stop):
                break
            for agent in range(self.agents):
                collect_rewards(self.reward + agent * self.pitch, self.episode_return + agent * self.pitch,
                                self.job.returns + agent * self.num_worlds, self.job.discounts[tile.step], start, stop)
            if not self.job.skips_observe:
                self.hooks.observe(start, stop)
            tile.step += 1
        if ahead:
            self.context.clock -= ahead
            self.age(tile, ahead)

    cdef inline void age(self, const Tile* tile, long long steps) noexcept nogil:
        """The other tiles are at other steps, so the clock stands still and this tile's episodes grow older."""
        cdef long long* episode_start = self.episode_start
        cdef Py_ssize_t start = tile.start, stop = tile.stop
        for i in range(start, stop):
            episode_start[i] -= steps
        if self.oldest[tile.index] > LLONG_MIN:
            self.oldest[tile.index] -= steps

    cdef void end_step_ahead(self, const Tile* tile, int thread) noexcept nogil:
        cdef const float* rewards = <const float*>output(&self.job, REWARD, tile)
        if self.job.returns != NULL:
            for agent in range(self.agents):
                add_discounted(self.job.returns + agent * self.num_worlds, rewards + agent * self.num_worlds,
                               self.job.discounts[tile.step], tile.start, tile.stop)
        (<ActionSource>self.job.source).after_step(tile.start, tile.stop, tile.step, thread)

    cdef inline int list_paused(self, const Tile* tile, Py_ssize_t* rows, int* num_ended) noexcept nogil:
        """List the worlds that sit this step out: those that had ended, then those that have failed."""
        cdef int count = 0
        if self.any_ended or self.repeater is not None:
            count = list_set(self.ended, tile.start, tile.stop, rows)
        num_ended[0] = count
        if self.context.failed:
            for i in range(tile.start, tile.stop):
                if self.context.failures[i] != NULL and not self.ended[i]:
                    rows[count] = i
                    count += 1
        return count

    cdef inline void take_step(self, const Tile* tile, char* saved) noexcept nogil:
        if self.repeater is None:
            self.advance(tile, saved, 0)
            return
        for repeat in range(self.repeater.times):
            self.repeater.begin(tile.start, tile.stop, repeat)
            self.advance(tile, saved, repeat)
            self.end_repeat(tile, repeat)

    cdef void advance(self, const Tile* tile, char* saved, Py_ssize_t repeat) noexcept nogil:
        cdef Py_ssize_t paused[MAX_ROWS]
        cdef int k, num_ended, count = self.list_paused(tile, paused, &num_ended)
        if repeat == 0:
            for k in range(num_ended):
                self.episode_start[paused[k]] += 1
        if count == tile.stop - tile.start:
            return
        if (self.live_only and count) or self.job.seconds != NULL:
            self.step_live(tile.start, tile.stop)
            return
        # Stepping the paused worlds too and undoing it is faster than splitting the tile around them.
        swap_rows(self.changing, self.num_changing, paused, count, saved, True)
        self.hooks.step(tile.start, tile.stop)
        swap_rows(self.changing, self.num_changing, paused, count, saved, False)
        if self.context.failed:
            for k in range(num_ended):
                self.context.failures[paused[k]] = NULL

    cdef void end_repeat(self, const Tile* tile, Py_ssize_t repeat) noexcept nogil:
        """Sum one of the kernel's steps, and show it to the wrappers inside whose own steps it begins or ends."""
        cdef Py_ssize_t paused[MAX_ROWS]
        cdef Py_ssize_t times = self.repeater.times
        cdef int count, num_ended
        if self.wrappers is not None:
            count = self.list_paused(tile, paused, &num_ended)
            beginning = self.wrappers.count_with_period(repeat, times)
            self.hooks.after_step(tile.start, tile.stop, paused, count, 0, beginning)
        self.repeater.add(tile.start, tile.stop, self.context.failures if self.context.failed else NULL)
        if repeat + 1 == times:
            self.repeater.finish(tile.start, tile.stop)
            return
        self.hooks.observe_kernel(tile.start, tile.stop)  # its next step may read its outputs
        if self.wrappers is not None:
            self.wrappers.observe(tile.start, tile.stop, 0, self.wrappers.count_with_period(repeat + 1, times))

    cdef void step_live(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Step each run of worlds that are not paused, or when profiling each such world."""
        cdef const char** failures = self.context.failures if self.context.failed else NULL
        cdef double* seconds = self.job.seconds
        cdef Py_ssize_t end, last
        cdef double began
        while start < stop:
            end, last = start, (stop if seconds == NULL else start + 1)
            while end < last and not self.ended[end] and (failures == NULL or failures[end] == NULL):
                end += 1
            if end == start:
                end += 1
            elif seconds == NULL:
                self.hooks.step(start, end)
            else:
                began = now()
                self.hooks.step(start, end)
                seconds[start] += now() - began
            start = end

    cdef void finish_step(self, const Tile* tile) noexcept nogil:
        cdef Py_ssize_t done[MAX_ROWS]
        cdef int count = self.count_tile(tile, done)
        self.hooks.observe(tile.start, tile.stop)
        self.write_step(tile, done, count)

    cdef void count_only(self, const Tile* tile) noexcept nogil:
        cdef Py_ssize_t done[MAX_ROWS]
        self.count_tile(tile, done)

    cdef void measure(self, const Tile* tile, bint stepped) noexcept nogil:
        """Show the batch wrapper the worlds that have ``stepped``, or else those that were reset."""
        cdef const unsigned char* chosen = self.job.chosen
        if not stepped:
            for i in range(tile.start, tile.stop):
                self.wrappers.activity[i] = STARTED if chosen == NULL or chosen[i] else IDLE
        self.hooks.observe_kernel(tile.start, tile.stop)
        cdef double began = self.timer.begin()
        cdef const float* rewards = <const float*>output(&self.job, REWARD, tile) if stepped else NULL
        cdef Py_ssize_t start = tile.start
        while start < tile.stop:
            self.wrappers.measure(start // self.sum_size, start, min(start + self.sum_size, tile.stop), rewards)
            start += self.sum_size
        self.timer.charge(IN_WRAPPERS, tile.start, began)

    cdef void measure_restarted(self, const Tile* tile) noexcept nogil:
        cdef const unsigned char* started = output(&self.job, RESTARTED, tile)
        cdef Py_ssize_t start = tile.start
        while start < tile.stop:
            self.wrappers.measure_started(start // self.sum_size, start, min(start + self.sum_size, tile.stop), started)
            start += self.sum_size

    cdef void write_measured(self, const Tile* tile) noexcept nogil:
        cdef Py_ssize_t done[MAX_ROWS]
        cdef int count = 0
        cdef double began = self.timer.begin()
        self.wrappers.observe_measured(tile.start, tile.stop)
        self.timer.charge(IN_WRAPPERS, tile.start, began)
        if self.job.mode == SAME_STEP:
            count = list_set(output(&self.job, RESTARTED, tile), tile.start, tile.stop, done)
        self.write_step(tile, done, count)

    cdef inline void write_step(self, const Tile* tile, const Py_ssize_t* done, int count) noexcept nogil:
        """Write the outputs of a step that has been observed, and restart the worlds that are ``done``."""
        cdef double began = self.timer.begin()
        if self.wrappers is not None and self.wrappers.batch is not None and not self.wrappers.batch.raw_rewards:
            self.wrappers.batch.scale_rewards(tile.start, tile.stop, <float*>output(&self.job, REWARD, tile))
        if self.job.mode == SAME_STEP:
            write_finals(&self.job, tile, count)
        else:
            write_planned(&self.job, tile)
        self.timer.charge(IN_OUTPUTS, tile.start, began)
        if self.job.mode != SAME_STEP:
            return
        self.restart(done, count)
        if count and self.hooks.has_observe:
            self.hooks.observe_rows(done, count)
        began = self.timer.begin()
        write_restarted(&self.job, tile, done, count)
        self.timer.charge(IN_OUTPUTS, tile.start, began)

    cdef int count_tile(self, const Tile* tile, Py_ssize_t* done) noexcept nogil:
        """Do a step's bookkeeping and next-step restarts. List the worlds that restart in the same step."""
        cdef Py_ssize_t paused[MAX_ROWS]
        cdef Mode mode = self.job.mode
        cdef int k, first, num_done, num_ended, num_paused = self.list_paused(tile, paused, &num_ended)
        # A world that restarts at once never counts as ended, so its flag goes straight to the caller.
        cdef unsigned char* ended = output(&self.job, RESTARTED, tile) if mode == SAME_STEP else self.ended
        cdef unsigned char* truncated_out = output(&self.job, TRUNCATED, tile)

        if self.wrappers is not None:
            first = 0 if self.repeater is None else self.wrappers.count_with_period(0, self.repeater.times)
            self.hooks.after_step(tile.start, tile.stop, paused, num_paused, first, self.wrappers.count)
            if self.wrappers.is_updating():
                memset(self.wrappers.activity + tile.start, STEPPED, tile.stop - tile.start)
                for k in range(num_paused):
                    self.wrappers.activity[paused[k]] = STARTED if mode == NEXT_STEP and k < num_ended else IDLE

        # A paused world keeps its tick, and earns nothing.
        for k in range(num_ended, num_paused):
            self.terminated[paused[k]] = 0
            self.episode_start[paused[k]] += 1
            if self.truncated != NULL:
                self.truncated[paused[k]] = 0
        for agent in range(self.agents):
            for k in range(num_paused):
                self.reward[agent * self.pitch + paused[k]] = 0
        if self.leaving != NULL:
            for agent in range(self.agents):
                for k in range(num_paused):
                    self.leaving[agent * self.pitch + paused[k]] = False
            self.count_departures(tile)
        if mode == NEXT_STEP:
            memcpy(output(&self.job, RESTARTED, tile) + tile.start, self.ended + tile.start, tile.stop - tile.start)
        self.count_step(tile, ended)
        if self.repeater is not None:
            self.repeater.correct_truncated(tile.start, tile.stop, truncated_out)
            for i in range(tile.start, tile.stop):  # operant: independent
                ended[i] |= truncated_out[i]
        if self.truncated != NULL:
            add_truncations(self.truncated, truncated_out, ended, tile.start, tile.stop)

        for k in range(num_ended):
            ended[paused[k]] = False  # so that an episode is counted once
        num_done = list_set(ended, tile.start, tile.stop, done)
        self.count_episodes(tile, done, num_done)

        if mode == SAME_STEP:
            for k in range(num_ended):
                done[num_done + k] = paused[k]
                ended[paused[k]], self.ended[paused[k]] = True, False
            return num_done + num_ended
        cdef unsigned char* terminated_out = output(&self.job, TERMINATED, tile)
        if mode == NEXT_STEP:
            for k in range(num_ended):
                terminated_out[paused[k]] = truncated_out[paused[k]] = False
            self.restart(paused, num_ended)
        else:
            for k in range(num_ended):
                ended[paused[k]] = True
        return 0

    cdef void count_step(self, const Tile* tile, unsigned char* ended) noexcept nogil:
        """Add the step to each episode, and write the rewards and flags."""
        cdef float* reward
        cdef float* reward_out
        cdef double* episode_return
        cdef const long long* episode_start = self.episode_start
        cdef const short* terminated = self.terminated
        cdef unsigned char* terminated_out = output(&self.job, TERMINATED, tile)
        cdef unsigned char* truncated_out = output(&self.job, TRUNCATED, tile)
        cdef long long oldest = LLONG_MAX, due = self.clock - self.limit
        cdef Py_ssize_t start = tile.start, stop = tile.stop
        for agent in range(self.agents):
            reward, episode_return = self.reward + agent * self.pitch, self.episode_return + agent * self.pitch
            reward_out = <float*>output(&self.job, REWARD, tile) + agent * self.num_worlds
            for i in range(start, stop):  # operant: independent
                reward_out[i] = reward[i]
                episode_return[i] += reward[i]
                reward[i] = 0
        for i in range(start, stop):  # operant: independent
            ended[i] = terminated_out[i] = terminated[i] != 0
            truncated_out[i] = False
        # Ticks are kept as starting times, so that a tile far from the limit touches none of them.
        if self.oldest[tile.index] <= due:
            for i in range(start, stop):  # operant: independent
                truncated_out[i] = episode_start[i] <= due
                ended[i] |= episode_start[i] <= due
                oldest = min(oldest, episode_start[i])
            self.oldest[tile.index] = oldest

    cdef void count_departures(self, const Tile* tile) noexcept nogil:
        """Agents that have left earn nothing more, and a world that they have all left terminates."""
        cdef unsigned char* departed_out = output(&self.job, DEPARTED, tile)
        cdef Py_ssize_t at
        cdef bint empty, restarting
        for i in range(tile.start, tile.stop):
            empty = True
            restarting = self.job.mode == NEXT_STEP and self.ended[i]  # it reports no flags
            for agent in range(self.agents):
                at = agent * self.pitch + i
                if self.departed[at]:
                    self.reward[at] = 0
                self.departed[at] |= self.leaving[at] != 0
                self.leaving[at] = False
                empty &= self.departed[at]
                departed_out[agent * self.num_worlds + i] = self.departed[at] and not restarting
            self.terminated[i] |= empty

    cdef void count_episodes(self, const Tile* tile, const Py_ssize_t* rows, int count) noexcept nogil:
        """``rows`` are in order."""
        cdef Py_ssize_t place
        cdef int k, first = 0
        if self.sum_size == self.size:
            self.add_episodes(tile.index, rows, count)
            return
        for k in range(count):
            place = rows[k] // self.sum_size
            if k + 1 == count or rows[k + 1] >= (place + 1) * self.sum_size:
                self.add_episodes(place, rows + first, k + 1 - first)
                first = k + 1

    cdef void add_episodes(self, Py_ssize_t place, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef double* totals = self.totals + place * 2 * (1 + self.agents)
        cdef double total
        cdef long long steps = 0, clock = self.clock
        cdef int k
        if count == 0:
            return
        for agent in range(self.agents):
            total, steps = 0, 0
            for k in range(count):
                stay_scalar()
                total += self.episode_return[agent * self.pitch + rows[k]]
                steps += clock - self.episode_start[rows[k]]
            add_exactly(totals + 2 * (1 + agent), total)
        totals[0] += count
        totals[1] += steps

    cdef void restart(self, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef long long* episode_start = self.episode_start
        cdef short* terminated = self.terminated
        cdef double* episode_return = self.episode_return
        cdef const word* streams = self.kernel.stream(0)
        cdef long long clock = self.clock
        cdef int k
        if count == 0:
            return
        for k in range(count):
            stay_scalar()
            i = rows[k]
            prefetch(streams + 2 * i)
            episode_start[i], terminated[i], episode_return[i] = clock, 0, 0
        for agent in range(1, self.agents):
            for k in range(count):
                episode_return[agent * self.pitch + rows[k]] = 0
        if self.truncated != NULL:
            for k in range(count):
                self.truncated[rows[k]] = 0
        if self.departed != NULL:
            for agent in range(self.agents):
                for k in range(count):
                    self.departed[agent * self.pitch + rows[k]] = False
        for c in range(self.num_infos):
            for k in range(count):
                memset(self.infos[c].data + rows[k] * self.infos[c].size, 0, self.infos[c].size)
        if self.repeater is not None:
            for k in range(count):
                self.repeater.kernel_start[rows[k]] = 0
        self.hooks.reset(rows, count)
        if not self.job.any_restarted:  # threads share this cache line, so write it rarely
            self.job.any_restarted = True

    cdef void reset(self, const Tile* tile) noexcept nogil:
        cdef Py_ssize_t rows[MAX_ROWS]
        cdef int k, count = tile.stop - tile.start
        cdef word seed
        if self.job.chosen != NULL:
            count = list_set(self.job.chosen, tile.start, tile.stop, rows)
        else:
            for k in range(count):
                rows[k] = tile.start + k
        for k in range(count):
            i = rows[k]
            self.ended[i] = False
            if self.job.reseed != NULL and self.job.reseed[i]:
                seed = self.job.seeds[i]
                seed_streams(seed, self.kernel.stream(i), self.action_streams[0] + i, self.action_streams[1] + i)
                if self.wrappers is not None:
                    self.wrappers.seed(i, hash_bits(seed, FOR_WRAPPERS))
        self.restart(rows, count)
        if count or self.job.num_buffers > FIRST_PLANNED:
            self.write_observations(tile)

    cdef void write_observations(self, const Tile* tile) noexcept nogil:
        self.hooks.observe(tile.start, tile.stop)
        cdef double began = self.timer.begin()
        write_planned(&self.job, tile)
        self.timer.charge(IN_OUTPUTS, tile.start, began)
