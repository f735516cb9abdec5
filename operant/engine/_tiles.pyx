"""Everything that happens to one tile of worlds: dynamics, time limits, restarts and outputs.

Nothing here depends on which thread runs a tile, or when.
"""

cimport cython
cimport numpy as cnp
from libc.limits cimport LLONG_MAX
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from operant.engine._intake cimport Intake
from operant.engine._system cimport list_bits, now, pack_flags, prefetch, stay_scalar
from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.engine.random cimport seed_stream

import numpy as np

cnp.import_array()

cdef enum:
    MAX_ROWS = 512 + 8  # the largest tile, and room for list_set to overshoot


cdef inline int list_set(const unsigned char* flags, Py_ssize_t start, Py_ssize_t stop,
                         Py_ssize_t* rows) noexcept nogil:
    """List the worlds whose flag is set, and return how many there are."""
    cdef int count = 0
    while start < stop:
        count += list_bits(pack_flags(flags + start, min(64, stop - start)), start, rows + count)
        start += 64
    return count


cdef inline void swap_column(char* data, Py_ssize_t size, const Py_ssize_t* rows, int count, char* scratch,
                             bint save) noexcept nogil:
    cdef int k
    for k in range(count):
        stay_scalar()
        if save:
            memcpy(scratch + k * size, data + rows[k] * size, size)
        else:
            memcpy(data + rows[k] * size, scratch + k * size, size)


cdef inline void swap_rows(const Column* columns, int num_columns, const Py_ssize_t* rows, int count,
                           char* scratch, bint save) noexcept nogil:
    """Save these worlds to ``scratch``, or bring them back."""
    cdef char* data
    cdef Py_ssize_t size
    cdef int c
    for c in range(num_columns if count else 0):
        data, size = columns[c].data, columns[c].size
        # A size known to the compiler is one move, not a call.
        if size == 2:
            swap_column(data, 2, rows, count, scratch, save)
        elif size == 4:
            swap_column(data, 4, rows, count, scratch, save)
        elif size == 8:
            swap_column(data, 8, rows, count, scratch, save)
        elif size == 16:
            swap_column(data, 16, rows, count, scratch, save)
        else:
            swap_column(data, size, rows, count, scratch, save)
        scratch += count * size


cdef void* address(array) except NULL:
    return cnp.PyArray_DATA(<cnp.ndarray?>array)


@cython.final
cdef class Tiles:
    def __init__(self, Kernel kernel not None, limit, int threads):
        layout = kernel._layout
        self.kernel, self.num_worlds, self.size = kernel, layout.num_worlds, layout.tile_size
        self.count = (self.num_worlds + self.size - 1) // self.size
        self.agents, self.reward_pitch = layout.private["reward"].storage.shape
        self.limit = LLONG_MAX if limit is None else limit
        self.live_only, self.flush = layout.live_only, layout.flush_subnormals
        self.reward = <float*>address(layout.private["reward"].storage)
        self.episode_return = <double*>address(layout.private["episode_return"].storage)
        self.terminated = <short*>address(layout.private["terminated"].storage)
        self.ended = <unsigned char*>address(layout.private["ended"].storage)
        if "leaving" in layout.private:
            self.leaving = <short*>address(layout.private["leaving"].storage)
            self.gone = <unsigned char*>address(layout.private["gone"].storage)
        self.born = <long long*>address(layout.private["born"].storage)
        self.oldest_births = np.zeros(self.count, np.longlong)
        self.oldest = <long long*>address(self.oldest_births)

        # Sums are kept by tile and added up in order, so that they do not depend on the threads.
        self.episode_totals = np.zeros((self.count, 2 + self.agents))
        self.totals = <double*>address(self.episode_totals)
        changing = np.array([column for field in layout.changing() for column in field.columns()], np.intp)
        infos = np.array([column for field in layout.of_kind("info") for column in field.columns()], np.intp)
        self.changing, self.num_changing = <Column*>address(changing), len(changing)
        self.infos, self.num_infos = <Column*>address(infos), len(infos)
        self.saved_bytes = 0 if self.live_only else min(self.size, self.num_worlds) * changing[:, 1].sum()
        scratch = np.empty(threads * self.saved_bytes + 1, np.uint8)
        self.scratch = <char*>address(scratch)
        if layout.mask_plan is not None:
            self.mask_plan, self.masks = layout.mask_plan, <unsigned char*>address(layout.fields["obs_mask"].storage)

        layout.check_memory(threads=threads)
        workspaces = layout.workspaces = np.zeros(threads * layout.workspace_bytes + 64, np.uint8)
        kernel._workspaces = <char*>address(workspaces[-workspaces.ctypes.data % 64:])
        kernel._workspace_bytes, kernel._tile_size, kernel._tiles = layout.workspace_bytes, self.size, self.count
        self.memory = [layout, changing, infos, scratch]

    cdef void run(self, Job* job, Phase phase, int part, int parts) noexcept nogil:
        """Do one phase for one of ``parts`` equal shares of the tiles."""
        cdef Py_ssize_t tile, start, stop
        cdef Py_ssize_t first = self.count * part // parts, last = self.count * (part + 1) // parts
        cdef int k
        cdef uint64_t mode = enter_float_mode(self.flush)
        for tile in range(first, last):
            start = tile * self.size
            stop = min(start + self.size, self.num_worlds)
            if phase == LOAD:
                for k in range(job.num_intakes):
                    if (<Intake>job.intakes[k]).load(start, stop):
                        job.refused = True
            elif phase == RESET:
                self.reset(job, start, stop)
            elif phase == EMIT:
                self.emit(job, start, stop, False)
            elif phase == DERIVE:
                self.kernel.derive(start, stop)
            if phase == STEP or phase == ADVANCE:
                self.advance(job, start, stop, self.scratch + part * self.saved_bytes)
            if phase == ADVANCE:
                self.observe(start, stop)
            if phase == STEP or phase == SETTLE:
                self.settle(job, start, stop, tile)
        leave_float_mode(mode, self.flush)

    cdef void advance(self, Job* job, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t held[MAX_ROWS]
        cdef int k, count = list_set(self.ended, start, stop, held) if self.any_held else 0
        for k in range(count):
            self.born[held[k]] += 1
        if count == stop - start:
            return
        if self.live_only or job.seconds != NULL:
            self.step_live(job, start, stop)
            return
        # Stepping the ended worlds too and undoing it is faster than splitting the tile around them.
        swap_rows(self.changing, self.num_changing, held, count, scratch, True)
        self.kernel.step(start, stop)
        swap_rows(self.changing, self.num_changing, held, count, scratch, False)
        if self.kernel._failed:
            for k in range(count):
                self.kernel._failures[held[k]] = NULL

    cdef void step_live(self, Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t end
        cdef double began
        while start < stop:
            end = start + 1
            if not self.ended[start] and job.seconds != NULL:
                began = now()
                self.kernel.step(start, end)
                job.seconds[start] = now() - began
            elif not self.ended[start]:
                while end < stop and not self.ended[end]:
                    end += 1
                self.kernel.step(start, end)
            start = end

    cdef void settle(self, Job* job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t tile) noexcept nogil:
        cdef Py_ssize_t held[MAX_ROWS]
        cdef Py_ssize_t done[MAX_ROWS]
        cdef Py_ssize_t i, agent
        cdef int k, num_done, num_held = list_set(self.ended, start, stop, held) if self.any_held else 0
        cdef int num_still = num_held
        # A world that restarts at once never counts as ended, so its flag goes straight to the caller.
        cdef unsigned char* ended = job.restarted if job.mode == SAME_STEP else self.ended

        # Worlds that had ended, or have failed, stand still and earn nothing.
        if self.kernel._failed:
            for i in range(start, stop):
                if self.kernel._failures[i] != NULL and not self.ended[i]:
                    self.terminated[i] = 0
                    self.born[i] += 1
                    for agent in range(self.agents if self.leaving != NULL else 0):
                        self.leaving[agent * self.reward_pitch + i] = False
                    held[num_still] = i
                    num_still += 1
        for agent in range(self.agents):
            for k in range(num_still):
                self.reward[agent * self.reward_pitch + held[k]] = 0
        if self.leaving != NULL:
            self.count_departures(job, start, stop)
        if job.mode == NEXT_STEP:
            memcpy(job.restarted + start, self.ended + start, stop - start)
        self.count_step(job, ended, start, stop, tile)

        for k in range(num_held):
            ended[held[k]] = False  # so that an episode is counted once
        num_done = list_set(ended, start, stop, done)
        self.count_episodes(done, num_done, tile)

        if job.mode == SAME_STEP:
            for k in range(num_held):
                done[num_done + k] = held[k]
                ended[held[k]], self.ended[held[k]] = True, False
            self.emit(job, start, stop, True)
            self.restart(job, done, num_done + num_held)
            self.emit_restarts(job, start, stop, done, num_done + num_held)
            return
        for k in range(num_held):
            if job.mode == NEXT_STEP:
                job.terminated[held[k]] = job.truncated[held[k]] = False
            else:
                self.ended[held[k]] = True
        if job.mode == NEXT_STEP:
            self.restart(job, held, num_held)
        self.emit(job, start, stop, False)

    cdef void count_step(self, Job* job, unsigned char* ended, Py_ssize_t start, Py_ssize_t stop,
                         Py_ssize_t tile) noexcept nogil:
        """Add the step to each episode, and write the rewards and flags."""
        cdef float* reward
        cdef float* reward_out
        cdef double* episode_return
        cdef const long long* born = self.born
        cdef const short* terminated = self.terminated
        cdef unsigned char* terminated_out = job.terminated
        cdef unsigned char* truncated_out = job.truncated
        cdef long long oldest = LLONG_MAX, due = self.kernel._clock - self.limit
        cdef Py_ssize_t i, agent
        for agent in range(self.agents):
            reward, reward_out = self.reward + agent * self.reward_pitch, job.reward + agent * self.num_worlds
            episode_return = self.episode_return + agent * self.reward_pitch
            for i in range(start, stop):
                reward_out[i] = reward[i]
                episode_return[i] += reward[i]
                reward[i] = 0
        for i in range(start, stop):
            ended[i] = terminated_out[i] = terminated[i] != 0
            truncated_out[i] = False
        # Ticks are kept as times of birth, so that a tile far from the limit touches none of them.
        if self.oldest[tile] <= due:
            for i in range(start, stop):
                truncated_out[i] = born[i] <= due
                ended[i] |= born[i] <= due
                oldest = min(oldest, born[i])
            self.oldest[tile] = oldest

    cdef void count_departures(self, Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Agents that have left earn nothing more, and a world that they have all left terminates."""
        cdef Py_ssize_t i, agent, at
        cdef bint empty
        for i in range(start, stop):
            empty = True
            for agent in range(self.agents):
                at = agent * self.reward_pitch + i
                self.reward[at] = 0 if self.gone[at] else self.reward[at]
                self.gone[at] |= self.leaving[at] != 0
                self.leaving[at] = False
                empty &= self.gone[at]
                if job.gone != NULL:  # a world that is about to restart reports no flags
                    job.gone[agent * self.num_worlds + i] = self.gone[at] and not (
                        job.mode == NEXT_STEP and self.ended[i])
            self.terminated[i] |= empty

    cdef void count_episodes(self, const Py_ssize_t* rows, int count, Py_ssize_t tile) noexcept nogil:
        cdef double* totals = self.totals + tile * (2 + self.agents)
        cdef double total
        cdef long long steps = 0
        cdef Py_ssize_t agent
        cdef int k
        for agent in range(self.agents):
            total, steps = 0, 0
            for k in range(count):
                stay_scalar()
                total += self.episode_return[agent * self.reward_pitch + rows[k]]
                steps += self.kernel._clock - self.born[rows[k]]
            totals[2 + agent] += total
        totals[0] += count
        totals[1] += steps

    cdef void restart(self, Job* job, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef long long* born = self.born
        cdef short* terminated = self.terminated
        cdef double* episode_return = self.episode_return
        cdef const word* streams = self.kernel.stream(0)
        cdef long long clock = self.kernel._clock
        cdef Py_ssize_t i, agent
        cdef int k, c
        for k in range(count):
            stay_scalar()
            i = rows[k]
            prefetch(streams + 2 * i)
            born[i], terminated[i], episode_return[i] = clock, 0, 0
        for agent in range(1, self.agents):
            for k in range(count):
                episode_return[agent * self.reward_pitch + rows[k]] = 0
        for agent in range(self.agents if self.leaving != NULL else 0):
            for k in range(count):
                self.gone[agent * self.reward_pitch + rows[k]] = False
        for c in range(self.num_infos):
            for k in range(count):
                memset(self.infos[c].data + rows[k] * self.infos[c].size, 0, self.infos[c].size)
        for k in range(count):
            self.kernel.reset(rows[k])
        if count and not job.any_restarted:  # threads share this cache line, so write it rarely
            job.any_restarted = True

    cdef void reset(self, Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t rows[MAX_ROWS]
        cdef Py_ssize_t i
        cdef int k, count = stop - start
        if job.chosen != NULL:
            count = list_set(job.chosen, start, stop, rows)
        else:
            for k in range(count):
                rows[k] = start + k
        for k in range(count):
            i = rows[k]
            self.ended[i] = False
            if job.reseed != NULL and job.reseed[i]:
                seed_stream(job.seeds[i], self.kernel.stream(i))
        self.restart(job, rows, count)
        if count or job.num_ports:
            self.emit(job, start, stop, False)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.kernel.observe(start, stop)
        if self.masks != NULL:
            self.mask_plan.write_validity(start, stop, self.masks)

    cdef void emit(self, Job* job, Py_ssize_t start, Py_ssize_t stop, bint final) noexcept nogil:
        cdef Port* port
        cdef int k
        self.observe(start, stop)
        for k in range(job.num_ports):
            port = &job.ports[k]
            (<Plan>port.plan).write(start, stop, port.final if final else port.out)
            if port.valid != NULL:
                (<Plan>port.plan).write_validity(start, stop, port.valid)

    cdef void emit_restarts(self, Job* job, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t* rows,
                            int count) noexcept nogil:
        """Write the outputs, which differ from the final ones only in ``rows``."""
        cdef Port* port
        cdef Py_ssize_t size
        cdef int k, row
        if 40 * count > stop - start:  # a row on its own costs about as much as 40 in a vector loop
            self.emit(job, start, stop, False)
            return
        for k in range(count):
            self.observe(rows[k], rows[k] + 1)
        for k in range(job.num_ports):
            port = &job.ports[k]
            size = (<Plan>port.plan).row_bytes
            memcpy(port.out + start * size, port.final + start * size, (stop - start) * size)
            for row in range(count):
                (<Plan>port.plan).write(rows[row], rows[row] + 1, port.out)
