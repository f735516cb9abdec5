"""Runs the phases of a call over all tiles: the lock, the threads and the staged path."""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.limits cimport LLONG_MIN
from libc.string cimport memchr, memset

from operant.engine._intake cimport Intake
from operant.engine._plan cimport Plan
from operant.engine._system cimport HAS_OPENMP, now
from operant.engine._tiles cimport ADVANCE, DERIVE, EMIT, FORBID, HOLD, LOAD, RESET, SAME_STEP, SETTLE, STEP
from operant.engine.random cimport word

import os
from collections.abc import Mapping

import numpy as np

from operant.engine.arguments import real_array
from operant._utils.machine import born_by_fork, usable_cpus
from operant.engine._staging import staging_for
from operant.engine.errors import ArgumentError, BusyError, ResetNeededError, StepError

cnp.import_array()

# GNU OpenMP hangs in a forked child if the parent ran threads, be they ours or PyTorch's.
cdef bint forked = born_by_fork()


def _note_fork():
    global forked
    forked = True


os.register_at_fork(after_in_child=_note_fork)


def default_threads():
    """The most threads that ``threads=None`` will use."""
    return usable_cpus() if HAS_OPENMP and not forked else 1


cdef inline void* data_or_null(array) except? NULL:
    return NULL if array is None else cnp.PyArray_DATA(<cnp.ndarray?>array)


@cython.final
cdef class Core:
    """One kernel's worlds in motion. Callers hold its lock (``with core:``) and check their arguments."""

    def __init__(self, Kernel kernel not None, limit, threads, profile):
        layout = self.layout = kernel._layout
        cdef int most = min(-(-layout.num_worlds // layout.tile_size), threads or 2**16)
        if most > 1 and (threads is None or not HAS_OPENMP):
            most = min(most, default_threads())
        if getattr(kernel, "single_threaded", False):
            most = 1
        if isinstance(getattr(kernel, "commands", None), CommandQueue):
            self.commands = kernel.commands
            layout.keep_seeds()
        self.kernel, self.multi_agent = kernel, layout.multi_agent
        self.governor = Governor(most, threads is None)
        self.tiles = Tiles(kernel, limit, most)
        self.staging = staging_for(kernel, layout, self.tiles.episode_totals)
        self.seconds = np.zeros(layout.num_worlds) if profile else None
        self.intakes = tuple(
            Intake(field, layout.action_spaces[agent], f"[{agent!r}]" if self.multi_agent else "",
                   layout.name)
            for agent, field in layout.actions.items())
        self.intake_table = np.array([id(intake) for intake in self.intakes], np.uintp)

    @property
    def threads(self):
        return 1 if forked else self.governor.threads

    cdef int acquire(self) except -1:
        if self.busy:
            raise BusyError("another call is still running on this engine. Give each thread its own, "
                            "or take turns; a callback must not call its engine.")
        self.busy = True
        memset(&self.job, 0, sizeof(Job))
        return 0

    def __enter__(self):
        self.acquire()

    def __exit__(self, *_):
        self.busy = False

    cdef void spread(self, Phase phase, int threads) noexcept nogil:
        cdef int part
        self.kernel._threads = threads
        if threads == 1:  # even a team of one costs half a microsecond
            self.tiles.run(&self.job, phase, 0, 1)
        else:
            for part in prange(threads, num_threads=threads, schedule="static"):
                self.tiles.run(&self.job, phase, part, threads)

    cdef int run(self, Phase phase) except -1:
        cdef int threads = 1 if forked else self.governor.threads
        with nogil:
            self.spread(phase, threads)
        return 0

    cdef int load_actions(self, actions, bint batched) except -1:
        """Bind each agent's actions, and load them all or raise."""
        cdef Intake intake
        cdef Py_ssize_t k
        if not self.intakes:
            if self.commands is not None:
                return self.commands.load(actions, self.kernel, self.seconds is not None)
            if actions is not None:
                raise ArgumentError(f"{self.layout.name} takes no actions, so pass None, not {actions!r:.80}")
            return 0
        if self.multi_agent:
            actions = actions_by_agent(actions, self.layout.agents, batched)
        self.job.intakes = <PyObject**>cnp.PyArray_DATA(<cnp.ndarray>self.intake_table)
        self.job.num_intakes = len(self.intakes)
        try:
            for k in range(self.job.num_intakes):
                (<Intake>self.intakes[k]).bind(actions[k] if self.multi_agent else actions, batched)
            if self.tiles.count == 1:  # too little work to give up the GIL for
                self.spread(LOAD, 1)
            else:
                self.run(LOAD)
        finally:
            for k in range(self.job.num_intakes):
                (<Intake>self.intakes[k]).held = None
        if self.job.refused:
            for k, intake in enumerate(self.intakes):
                intake.explain(actions[k] if self.multi_agent else actions, batched)
            raise ArgumentError("the actions were changed by another thread while they were being read")
        return 0

    cdef int advance(self, actions, Mode mode, bint batched) except -1:
        """Take one step, into the outputs that ``job`` names."""
        cdef const unsigned char* ended
        cdef double began = now() if self.governor.adaptive else 0
        if mode == FORBID:
            ended = <const unsigned char*>memchr(self.tiles.ended, True, self.tiles.num_worlds)
            if ended != NULL:
                raise ResetNeededError(
                    f"world {ended - self.tiles.ended} has ended and autoreset is disabled. Restart it "
                    "with reset_envs(mask), or call step_no_reset, which lets it wait.")
        self.job.mode = mode
        self.load_actions(actions, batched)
        if self.seconds is not None:
            self.seconds.fill(0)
            self.job.seconds = <double*>data_or_null(self.seconds)
        self.kernel._clock += 1
        if self.staging is None:
            self.run(STEP)
        else:
            self.advance_staged()
        self.tiles.any_held = mode != SAME_STEP
        if self.governor.adaptive:
            self.governor.record(now() - began)
        return 0

    cdef int advance_staged(self) except -1:
        restarted = np.zeros(self.tiles.num_worlds, bool)
        self.staging.begin()
        try:
            self.staging.call_with_live("before_step")
            self.run(ADVANCE)
            self.staging.call_with_live("after_step")
            self.run(SETTLE)
            if self.job.any_restarted and self.staging.after_reset:
                restarted[:] = <unsigned char[:self.tiles.num_worlds]>self.job.restarted
                self.staging.after_reset(restarted)
                self.run(EMIT)
        except BaseException:
            self.kernel._clock -= 1
            self.undo()
            raise
        return 0

    def undo(self):
        self.staging.undo()
        self.layout.private["reward"].view.fill(0)
        self.tiles.oldest_births.fill(LLONG_MIN)
        self.take_failures()
        self.refresh()

    cdef int restart(self, chosen, seeds, reseed) except -1:
        """Reset the ``chosen`` worlds, giving those in ``reseed`` their ``seeds``. None is all, or none."""
        self.job.chosen = <const unsigned char*>data_or_null(chosen)
        self.job.seeds = <const word*>data_or_null(seeds)
        self.job.reseed = <const unsigned char*>data_or_null(reseed)
        if self.staging is None or not self.staging.after_reset:
            return self.run(RESET)
        self.staging.begin()
        try:
            self.run(RESET)
            self.staging.after_reset(np.ones(self.tiles.num_worlds, bool) if chosen is None else chosen.copy())
            self.run(EMIT)
        except BaseException:
            self.undo()
            raise
        return 0

    def take_failures(self):
        """Forget the failures, and return the reason for each by world."""
        slots = self.layout.private["failure"].view
        causes, self.kernel._causes = self.kernel._causes, {}
        reasons = {
            i: causes.get(i) or self.kernel._failures[<Py_ssize_t>i].decode(errors="replace")
            for i in np.flatnonzero(slots).tolist()
        }
        slots[list(reasons)] = 0
        self.kernel._failed = False
        return reasons

    cdef int raise_failures(self, result) except -1:
        reasons = self.take_failures() if self.kernel._failed else None
        if not reasons:
            return 0
        for cause in reasons.values():
            if isinstance(cause, BaseException) and not isinstance(cause, Exception):  # such as Ctrl-C
                raise cause
        worlds = tuple(reasons)
        reason = reasons[worlds[0]]
        others = ""
        if len(worlds) > 1:
            others = f" (so did {', '.join(map(str, worlds[1:10]))}{', ...' if len(worlds) > 10 else ''})"
        text = reason if isinstance(reason, str) else f"{type(reason).__name__}: {reason}"
        error = StepError(f"world {worlds[0]} of {self.layout.name} failed{others}: {text}")
        error.worlds, error.result = worlds, result
        raise error from next((cause for cause in reasons.values() if not isinstance(cause, str)), None)

    # For BatchedEngine. `buffers` is None or (plan, output, mask).

    def step(self, actions, buffers, make_result):
        cdef Port port
        n = self.tiles.num_worlds
        reward = np.empty((self.tiles.agents, n), np.float32)
        terminated, truncated = np.empty(n, bool), np.empty(n, bool)
        self.job.reward = <float*>data_or_null(reward)
        self.job.terminated = <unsigned char*>data_or_null(terminated)
        self.job.truncated = <unsigned char*>data_or_null(truncated)
        aim(&self.job, &port, buffers)
        self.advance(actions, HOLD, True)
        result = make_result(reward, terminated, truncated)
        self.raise_failures(result)
        return result

    def observe(self, buffers):
        cdef Port port
        aim(&self.job, &port, buffers)
        self.run(EMIT)

    def reset(self, chosen, seeds, reseed):
        self.job.num_ports = 0
        self.restart(chosen, seeds, reseed)
        self.populated = True
        if self.commands is not None and seeds is not None:
            self.layout.private["seed"].view[reseed] = seeds[reseed]
        self.raise_failures(None)

    def tick(self, Py_ssize_t i):
        return self.kernel.tick(i)

    def set_ticks(self, ticks):
        self.layout.private["born"].view[...] = self.kernel._clock - ticks
        self.tiles.oldest_births.fill(LLONG_MIN)
        self.tiles.any_held = True

    def refresh(self, parameters_changed=False):
        """Bring derived and output fields up to date with what they are made from."""
        self.job.num_ports = 0
        if parameters_changed:
            self.kernel._parameter_sharing = 0
            self.run(DERIVE)
            # Compare bits, since 0.0 and -0.0 are equal but need not act alike.
            fields = self.layout.of_kind("parameter", "option")
            bits = (field.view.view(f"u{field.dtype.itemsize}") for field in fields)
            if all((rows == rows[:1]).all() for rows in bits):
                self.kernel._parameter_sharing = -1
        if self.populated:
            self.run(EMIT)


cdef int aim(Job* job, Port* port, buffers) except -1:
    job.ports, job.num_ports = port, buffers is not None
    if buffers is not None:
        port.plan = <PyObject*><Plan?>buffers[0]
        port.out, port.final = <char*>data_or_null(buffers[1]), NULL
        port.valid = <unsigned char*>data_or_null(buffers[2])
    return 0


cdef list actions_by_agent(actions, tuple agents, bint batched):
    if isinstance(actions, Mapping):
        if set(actions) != set(agents):
            raise ArgumentError(f"actions must have the keys {list(agents)}, but has {list(actions)}")
        return [actions[agent] for agent in agents]
    array = real_array(actions, "actions")
    if array.ndim <= batched or array.shape[batched] != len(agents):
        raise ArgumentError(f"actions must be a dict by agent, or an array whose axis {int(batched)} has the "
                            f"{len(agents)} agents, but the shape is {array.shape}")
    return list(array.swapaxes(0, 1) if batched else array)
