"""The engine's internal interface: it runs the phases of each call over all tiles."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cython.parallel cimport prange, threadid
from libc.string cimport memchr, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address, address_or_null
from operant.engine._runtime.actions cimport ActionLoader, actions_by_agent
from operant.engine._runtime.outputs cimport FORBID, HOLD, RESTARTED, SAME_STEP
from operant.engine._runtime.system cimport HAS_OPENMP, now
from operant.engine._runtime.threads cimport start_team
from operant.engine._runtime.tiles cimport (
    ACT,
    ADVANCE,
    ADVANCE_AND_OBSERVE,
    AFTER_STEP,
    BEGIN_REPEAT,
    COUNT,
    DERIVE,
    END_REPEAT,
    FINISH,
    LOAD,
    MEASURE,
    MEASURE_RESET,
    MEASURE_RESTARTED,
    OBSERVE,
    OBSERVE_KERNEL,
    RESET,
    RUN_AHEAD,
    STEP,
    STEP_AND_MEASURE,
    WRITE,
    WRITE_MEASURED,
)
from operant.engine._runtime.timer cimport IN_CALLBACKS
from operant.engine.random cimport word

import warnings

import numpy as np

from operant.engine._runtime.callbacks import Callbacks
from operant.engine._runtime.failures import raise_step_error
from operant.engine._runtime.threads import default_threads, is_forked
from operant.engine._runtime.turns import turn_of
from operant.engine._state.editor import Editor
from operant.engine._state.rollback import Rollback
from operant.engine._state.table import StateTable
from operant.engine._state.totals import EpisodeTotals
from operant.engine._state.watch import SETTINGS
from operant.engine.errors import ArgumentError, BusyError, ResetNeededError, TooLargeError, too_large
from operant.engine.kernel import member_of

cnp.import_array()

cdef const double PASS_SECONDS = 0.1  # tiles that run ahead return to Python this often, to check for Ctrl-C
cdef const int PASS_GROWTH = 16       # the most that a pass's steps grow from one to the next


cdef inline bint load_at_once(ActionLoader loader, actions, bint batched) noexcept:
    """Load a small batch of valid, discrete actions from a plain array, without the cost of a pass over the tiles."""
    if loader.low == NULL or not loader.fits(actions, batched):
        return False
    if loader.source_code == c"f" or loader.source_code == c"d":  # these need the tiles' floating-point mode
        return False
    cdef bint refused = loader.load(0, loader.num_worlds)
    loader.given = None
    return not refused


cdef object aligned_zeros(Py_ssize_t rows, Py_ssize_t columns):
    """Doubles that start on a cache line, since a vector that straddles two takes twice as long to store."""
    memory = np.zeros(rows * columns + 7)
    cdef Py_ssize_t first = (-<size_t>address(memory) & 63) // 8
    return memory[first:first + rows * columns].reshape(rows, columns)


cdef object powers(double base, Py_ssize_t count):
    result = np.empty(count)
    cdef double* values = <double*>address(result)
    cdef double power = 1
    for k in range(count):
        values[k] = power
        power *= base
    return result


cdef bint records_steps(Outputs outputs) noexcept:
    for k in range(outputs.count):
        if outputs.buffers[k].step_bytes:
            return True
    return False


@cython.final
cdef class Scheduler:
    """Runs one kernel's worlds. Callers hold its lock (``with scheduler:``) and check their arguments.

    A step or a reset fills the ``Outputs`` that it is given. The caller makes its result from them,
    and then calls ``raise_failures``.
    """

    def __init__(self, Kernel kernel not None, limit, threads, profile):
        layout = self.layout = kernel._tiles.layout
        self.kernel, self.context, self.limit, self.multi_agent = kernel, kernel._tiles, limit, layout.multi_agent
        commands = member_of(kernel, "commands")
        if isinstance(commands, CommandQueue):
            self.commands = commands
            layout.add_internal("seed")
        self.table, self.totals = StateTable(layout), EpisodeTotals(layout.num_sums, len(layout.agents))
        self.editor = Editor(kernel, self.table, self.totals)
        self.seconds = np.zeros(layout.num_worlds) if profile else None

        self.hooks, self.wanted_threads = Hooks(kernel), threads
        self.make_tiles()
        self.team = 1
        self.loaders = tuple([
            ActionLoader(field, layout.action_spaces[agent], f"[{agent!r}]" if self.multi_agent else "", layout.name,
                         turn_of(layout, agent))
            for agent, field in layout.actions.items()])
        self.loader_table = np.array([id(loader) for loader in self.loaders], np.uintp)

        callbacks = Callbacks(kernel)
        if callbacks or layout.calls_python:
            self.callbacks, self.rollback = callbacks, Rollback(self.table, self.totals)
            self.repeat_rollback = Rollback(self.table, self.totals) if layout.wrapping.repeats > 1 else None
        if callbacks:  # they can reach these through the arrays that declared them, too
            layout.watched.watch_always(layout.of_kind("parameter", "derived"))
        layout.watched.keep(True)
        self.watched_settings, self.watched_stepped = layout.watched.settings, layout.watched.stepped

    cdef int make_tiles(self) except -1:
        layout, threads = self.layout, self.wanted_threads
        cdef int most = min(layout.num_tiles, threads or 2**16)
        if layout.calls_python or member_of(self.kernel, "single_threaded"):
            most = 1
        elif most > 1 and (threads is None or not HAS_OPENMP):
            most = min(most, default_threads())
        self.step_tuner, self.ahead_tuner = ThreadTuner(most, threads is None), ThreadTuner(most, threads is None)
        self.tiles, self.max_threads = Tiles(self.hooks, self.table, self.totals, self.limit, most), most
        self.job = &self.tiles.job
        return 0

    def shrink_tiles(self, Py_ssize_t size):
        """Put at most ``size`` worlds in a tile, so that more threads can share a costly action source.

        No trajectory changes. Call it before making a source, which sizes its memory by ``max_threads``.
        """
        if not 0 < size < self.layout.tile_size or self.rollback is not None:  # Python callbacks gain nothing
            return
        if self.layout.wrapping.batch_wrapper is not None:  # it sums by tile
            return
        cdef long long clock = self.tiles.clock
        if size < self.layout.sum_size:
            self.layout.sum_size = size
            self.totals.resize(self.layout.num_sums)
        self.layout.tile_size = self.context.tile_size = size - size % self.layout.sum_size
        self.make_tiles()
        self.tiles.clock = clock
        self.hooks.timer.stop()  # it has a row for each tile
        self.tiles.forget_history()

    @property
    def threads(self):
        return 1 if is_forked() else self.step_tuner.threads

    @property
    def runs_python(self):
        return self.rollback is not None

    @property
    def clock(self):
        return self.tiles.clock

    def tick(self, Py_ssize_t i):
        return self.tiles.clock - self.tiles.episode_start[i]

    def ticks(self):
        """Each world's steps since its reset. Where actions are repeated, the kernel's own ticks are more."""
        return np.subtract(self.tiles.clock, self.layout.internals["episode_start"].view, dtype=np.int64)

    def truncated(self):
        """Which worlds stand at their time limit, or were truncated by the kernel."""
        flags = self.ticks() >= self.tiles.limit
        if self.tiles.repeater is not None:
            self.tiles.repeater.correct_truncated(0, self.tiles.num_worlds, <unsigned char*>address(flags))
        if self.layout.truncations is not None:
            flags |= self.layout.truncations.view != 0
        return flags

    cdef inline bint is_learning(self) noexcept:
        """Whether a wrapper is updating its statistics, so that all tiles must keep in step."""
        return self.hooks.wrappers is not None and self.hooks.wrappers.is_updating()

    def time_hooks(self, bint on):
        """Start timing the hooks, from zero, or stop."""
        if on:
            self.hooks.timer.start(self.layout)
        else:
            self.hooks.timer.stop()

    def hook_seconds(self):
        """The seconds in each hook while they were last timed, summed over the threads."""
        return self.hooks.timer.totals()

    # The lock.

    cpdef int check_idle(self) except -1:
        if self.busy:
            raise BusyError("another call is still running on this engine. Give each thread its own, "
                            "or take turns; a callback must not call its engine.")
        return 0

    cdef int acquire(self) except -1:
        self.check_idle()
        self.busy, self.team = True, 1
        memset(self.job, 0, sizeof(Job))
        if self.step_tuner.threads > 1 or self.watched_settings or self.watched_stepped:
            self.prepare()
        return 0

    cdef int prepare(self) except -1:
        """The rarer part of taking the lock, which it gives back if it raises."""
        try:
            self.choose_team(self.step_tuner)
            if self.watched_settings or self.watched_stepped:
                self.take_in(self.editor.accept_writes())
        except BaseException:
            self.busy = False
            raise
        return 0

    cdef void release(self) noexcept:
        if self.outputs is not None:
            self.outputs.release()
            self.outputs = None
        self.busy = False

    def __enter__(self):
        self.acquire()

    def __exit__(self, kind, error, traceback):
        self.release()
        if isinstance(error, MemoryError) and not isinstance(error, TooLargeError):
            raise too_large(f"this call on {self.layout.batch_name}") from error

    cdef void use(self, Outputs outputs) noexcept:
        """Have the tiles write to these outputs, whose arrays are then held until the lock is released."""
        if self.outputs is outputs:
            return
        if self.outputs is not None:
            self.outputs.release()
        self.outputs = outputs
        self.job.buffers = NULL if outputs is None else outputs.buffers
        self.job.num_buffers = 0 if outputs is None else outputs.count

    # Passes over the tiles.

    cdef inline int choose_team(self, ThreadTuner tuner) except -1:
        self.team = 1 if tuner.threads == 1 else start_team(tuner.threads)
        if self.team < tuner.threads and not is_forked():
            self.step_tuner = ThreadTuner(self.team, tuner.adaptive)
            self.ahead_tuner = ThreadTuner(self.team, tuner.adaptive)
            if not tuner.adaptive:
                warnings.warn(f"threads is {tuner.threads}, but this process's limits leave room for {self.team}")
        return 0

    cdef void parallel_for(self, Phase phase) noexcept nogil:
        cdef Py_ssize_t tile, count = self.tiles.count
        cdef int part, parts = self.team
        if parts == 1:  # even a team of one costs half a microsecond
            self.tiles.run(phase, 0, count, 0)
        elif phase == RUN_AHEAD:  # a tile is much work, so a thread that falls behind is given fewer
            for tile in prange(count, num_threads=parts, schedule="guided"):
                self.tiles.run(phase, tile, tile + 1, threadid())
        else:  # each thread keeps its tiles from call to call, and so in its cache
            for part in prange(parts, num_threads=parts, schedule="static"):
                self.tiles.run(phase, count * part // parts, count * (part + 1) // parts, part)

    cdef int run(self, Phase phase) except -1:
        if phase == LOAD and self.tiles.count == 1:  # too little work to give up the GIL for
            self.parallel_for(phase)
        else:
            with nogil:
                self.parallel_for(phase)
        cdef bint wrote_settings = phase == DERIVE or self.hooks.resets_write_parameters()
        if self.watched_stepped or (wrote_settings and self.watched_settings):
            self.layout.watched.keep(wrote_settings)
        if self.context.failed and isinstance(self.layout.interrupt, Exception):  # a compiled hook raised it
            error = self.layout.interrupt
            self.take_failures()
            raise error
        return 0

    # Steps.

    cdef int load_actions(self, actions, bint batched) except -1:
        """Load all agents' actions, or raise."""
        cdef Py_ssize_t k
        if not self.loaders:
            if self.commands is not None:
                return self.commands.load(actions, self.kernel, self.seconds is not None)
            if actions is not None:
                raise ArgumentError(f"{self.layout.name} takes no actions, so pass None, not {actions!r:.80}")
            return 0
        if self.multi_agent:
            actions = actions_by_agent(actions, self.layout.agents, batched)
        elif self.tiles.count == 1 and load_at_once(<ActionLoader>self.loaders[0], actions, batched):
            return 0
        self.job.loaders = <PyObject**>cnp.PyArray_DATA(<cnp.ndarray>self.loader_table)
        self.job.num_loaders = len(self.loaders)
        try:
            for k in range(self.job.num_loaders):
                (<ActionLoader>self.loaders[k]).bind(actions[k] if self.multi_agent else actions, batched)
            self.run(LOAD)
        finally:
            for k in range(self.job.num_loaders):
                (<ActionLoader>self.loaders[k]).given = None
        if self.job.refused:
            for k in range(self.job.num_loaders):
                (<ActionLoader>self.loaders[k]).explain(actions[k] if self.multi_agent else actions, batched)
            raise ArgumentError("the actions were changed by another thread while they were being read")
        return 0

    cdef inline int begin_step(self, Outputs outputs, Mode mode) except -1:
        self.use(outputs)
        outputs.bind_step(mode)
        self.job.mode = mode
        if self.seconds is not None:
            self.seconds.fill(0)
            self.job.seconds = <double*>address(self.seconds)
        return 0

    cpdef int step(self, actions, Outputs outputs, Mode mode, bint batched) except -1:
        """Take one step. The actions of a batch of one have no batch axis unless they are ``batched``."""
        cdef double began = now() if self.step_tuner.adaptive else 0
        cdef const unsigned char* ended
        self.begin_step(outputs, mode)
        if mode == FORBID:
            ended = <const unsigned char*>memchr(self.tiles.ended, True, self.tiles.num_worlds)
            if ended != NULL:
                raise ResetNeededError(
                    f"world {ended - self.tiles.ended} has ended and autoreset is disabled. Restart it "
                    "with reset_envs(mask), or call step_no_reset, which lets it wait.")
        self.load_actions(actions, batched)
        if self.rollback is not None:
            self.staged_step()
        elif self.is_learning():
            self.measured_step()
        else:
            self.tiles.move_clock(1)
            self.tiles.any_ended |= mode != SAME_STEP
            self.run(STEP)
        self.tiles.any_ended = mode != SAME_STEP
        if self.step_tuner.adaptive:
            self.step_tuner.record(now() - began, 1)
        return 0

    cdef int measured_step(self) except -1:
        """Step in two passes, between which the batch wrapper learns from all tiles."""
        self.tiles.move_clock(1)
        self.tiles.any_ended |= self.job.mode != SAME_STEP
        self.job.any_restarted = False
        self.run(STEP_AND_MEASURE)
        self.hooks.wrappers.batch.update()
        self.run(WRITE_MEASURED)
        return self.measure_restarted()

    cdef int measure_restarted(self) except -1:
        """Same-step restarts come after the update, so their observations count in the next one."""
        if self.job.mode == SAME_STEP and self.job.any_restarted:
            self.run(MEASURE_RESTARTED)
            self.hooks.wrappers.batch.defer()
        return 0

    cdef int staged_step(self) except -1:
        """Take each phase over the whole batch in turn, with Python in between. If that raises, undo the step."""
        self.save()
        self.tiles.move_clock(1)
        try:
            if self.job.source != NULL:
                self.run(ACT)
            self.advancing = True
            if self.tiles.repeater is None:
                self.staged_advance(self.rollback)
            else:
                self.staged_repeats()
            self.advancing = False
            self.staged_finish()
            if self.layout.interrupt is not None:
                raise self.layout.interrupt
        except BaseException:
            self.advancing = False
            self.tiles.move_clock(-1)
            self.undo()
            raise
        return 0

    cdef int staged_advance(self, rollback) except -1:
        callbacks = self.callbacks
        if callbacks.before_step is not None:
            self.call_on_live(callbacks.before_step, rollback)
        self.run(ADVANCE if callbacks.after_step is None else ADVANCE_AND_OBSERVE)
        if callbacks.after_step is not None and self.layout.interrupt is None:
            self.call_on_live(callbacks.after_step, rollback)
        return 0

    cdef int staged_repeats(self) except -1:
        actions = [(field.storage, field.storage.copy()) for field in self.layout.actions.values()]
        for repeat in range(self.tiles.repeater.times):
            for storage, given in actions:  # a callback may have changed them
                storage[...] = given
            self.job.repeat = repeat
            self.run(BEGIN_REPEAT)
            self.repeat_rollback.parameters_are_saved = False
            self.repeat_rollback.save()
            self.staged_advance(self.repeat_rollback)
            if self.layout.interrupt is not None:
                raise self.layout.interrupt
            self.run(END_REPEAT)
        return 0

    cdef int staged_finish(self) except -1:
        self.job.any_restarted = False
        if not self.is_learning():
            self.run(FINISH)
            if self.follow_restarts():
                self.run(WRITE)
            return 0
        self.run(COUNT)
        self.follow_restarts()
        self.run(MEASURE)
        self.hooks.wrappers.batch.update()
        self.run(WRITE_MEASURED)
        if self.job.mode == SAME_STEP and self.follow_restarts():
            self.run(WRITE)
        return self.measure_restarted()

    cdef int follow_restarts(self) except -1:
        """Call ``after_reset``, if there is one and any world has restarted. Return whether it was called."""
        if not self.job.any_restarted or self.callbacks.after_reset is None or self.layout.interrupt is not None:
            return False
        cdef unsigned char* restarted = <unsigned char*>self.job.buffers[<int>RESTARTED].data
        restarted += self.job.step * self.job.buffers[<int>RESTARTED].step_bytes
        self.call_after_reset(np.array(<unsigned char[:self.tiles.num_worlds]>restarted, bool))
        return True

    def run_ahead(self, ActionSource source not None, Outputs outputs not None, Mode mode, gamma=None):
        """Take ``outputs.steps`` steps with the source's actions, each tile as many as it can while it is in cache.

        It equals that many calls to ``step``, of which each failure is reported at the end. If it is
        interrupted, or a callback raises, all worlds have taken the same whole number of steps.

        With ``gamma``, it returns the discounted sums of the rewards, as float64 [agent, world]. The source may
        then read only the worlds' state and masks, and its ``after_step`` may be skipped.
        """
        if source.layout is not self.layout:
            raise ArgumentError(f"the action source must be made for these {self.layout.batch_name}, but is another's")
        if mode == FORBID:
            raise ArgumentError("a call that takes many steps needs worlds that restart or wait when they end, "
                                "but autoreset is disabled")
        self.begin_step(outputs, mode)
        if self.commands is not None:
            self.load_actions(None, True)
        self.job.source, self.earlier_failures = <PyObject*>source, {}
        self.tiles.any_ended |= mode != SAME_STEP
        if self.is_learning():
            source.pass_steps = 1
        first_failures = np.zeros(self.tiles.num_worlds, np.uintp)
        self.job.returns, self.job.is_unwatched, self.job.skips_observe = NULL, False, False
        returns = discounts = None
        if gamma is not None:
            returns, discounts = aligned_zeros(self.tiles.agents, self.tiles.num_worlds), powers(gamma, outputs.steps)
            self.job.returns, self.job.discounts = <double*>address(returns), <const double*>address(discounts)
            scales_rewards = self.layout.wrapping.batch_wrapper is not None  # while it writes the outputs
            self.job.is_unwatched = mode == HOLD and not scales_rewards and not records_steps(outputs)
            self.job.skips_observe = self.job.is_unwatched and not self.layout.needs_each_observation
        cdef Py_ssize_t taken = 0, steps
        cdef double began, seconds, fitting
        while taken < outputs.steps:
            PyErr_CheckSignals()
            self.choose_team(self.ahead_tuner)
            steps, began = min(source.pass_steps, outputs.steps - taken), now()
            self.steps_ahead(taken, taken + steps, first_failures)
            taken, seconds = taken + steps, now() - began
            self.ahead_tuner.record(seconds, steps)
            if self.rollback is None and not self.is_learning():
                fitting = min(steps * PASS_SECONDS / (seconds + 1e-9), <double>source.pass_steps * PASS_GROWTH)
                source.pass_steps = max(1, <Py_ssize_t>fitting)
        return returns

    cdef int steps_ahead(self, Py_ssize_t first, Py_ssize_t last, first_failures) except -1:
        self.job.step, self.job.last_step, self.job.is_alone = first, last, self.team == 1
        self.job.first_failures = <const char**>address(first_failures)
        if self.rollback is not None:
            self.staged_step()
            self.run(AFTER_STEP)
        elif self.is_learning():
            self.run(ACT)
            self.measured_step()
            self.run(AFTER_STEP)
        else:
            self.run(RUN_AHEAD)
            if self.context.failed:
                self.layout.internals["failure"].view[...] = first_failures
        self.tiles.any_ended = self.job.mode != SAME_STEP
        if self.context.failed:
            self.earlier_failures = self.take_failures() | self.earlier_failures
        return 0

    cdef bint any_restarted(self) noexcept:
        return self.job.any_restarted

    def halt(self, chosen):
        """Treat these worlds as ended, without setting a flag or counting an episode."""
        self.layout.internals["ended"].view[chosen] = True
        self.tiles.any_ended = True

    # Resets and observations.

    def populate(self, seeds):
        """Give the worlds their first state."""
        self.editor.check_params({})
        self.refresh(True)
        self.reset(None, seeds, np.ones(self.tiles.num_worlds, bool))

    cdef int run_reset(self) except -1:
        """Reset, and at the first reset find out whether the kernel's hook writes parameters."""
        if self.populated:
            return self.run(RESET)
        parameters = [field.view[:self.tiles.size] for field in self.layout.of_kind("parameter")
                      if field.name not in self.layout.wrapping.drawn]
        before = [rows.tobytes() for rows in parameters]
        self.run(RESET)
        self.populated = True
        if before != [rows.tobytes() for rows in parameters]:
            self.hooks.derives_at_reset = True
            self.refresh(True)
        return 0

    cpdef int reset(self, chosen, seeds, reseed, Outputs outputs=None, options=()) except -1:
        """Reset the ``chosen`` worlds, or all for None, and give those in ``reseed`` their ``seeds``, if there are any.

        ``options`` pairs option fields with their checked values for this reset.
        """
        self.use(outputs)
        if outputs is not None:
            outputs.bind_observations()
        self.job.chosen = <const unsigned char*>address_or_null(chosen)
        self.job.seeds = <const word*>address_or_null(seeds)
        self.job.reseed = <const unsigned char*>address_or_null(reseed)
        cdef Py_ssize_t shared = self.context.shared_parameters
        cdef bint was_populated = self.populated
        try:
            for field, values in options:
                field.view[...] = values
                self.context.shared_parameters = 0
            if options:
                self.layout.watched.keep(True)
            if self.rollback is not None and (self.callbacks.after_reset is not None or self.layout.calls_python):
                self.staged_reset()
            else:
                self.run_reset()
            if was_populated and self.is_learning():
                self.run(MEASURE_RESET)
                self.hooks.wrappers.batch.update()
                self.run(WRITE)
        finally:
            for field, _ in options:
                field.view[...] = field.default
            if options:
                self.layout.watched.keep(True)
                self.context.shared_parameters = shared
                if self.rollback is not None:  # a callback may have changed the parameters
                    self.share_parameters()
        if self.commands is not None and seeds is not None:
            self.layout.internals["seed"].view[reseed] = seeds[reseed]
        return 0

    cdef int staged_reset(self) except -1:
        cdef Py_ssize_t count = self.tiles.num_worlds
        self.save()
        try:
            self.run_reset()
            if self.callbacks.after_reset is not None and self.layout.interrupt is None:
                restarted = np.ones(count, bool)
                if self.job.chosen != NULL:
                    restarted[...] = <unsigned char[:count]><unsigned char*>self.job.chosen
                self.call_after_reset(restarted)
                self.run(WRITE)
            if self.layout.interrupt is not None:
                raise self.layout.interrupt
        except BaseException:
            self.undo()
            raise
        return 0

    def observe(self, Outputs outputs not None):
        self.use(outputs)
        outputs.bind_observations()
        self.run(WRITE)

    # Changes that come from Python.

    cdef int call_on_live(self, callback, rollback) except -1:
        cdef double began = self.hooks.timer.begin()
        self.callbacks.call_on_live(callback, rollback, self.context.failed)
        self.hooks.timer.charge(IN_CALLBACKS, 0, began)
        return self.after_python()

    cdef int call_after_reset(self, restarted) except -1:
        cdef double began = self.hooks.timer.begin()
        self.callbacks.after_reset(restarted)
        self.hooks.timer.charge(IN_CALLBACKS, 0, began)
        return self.after_python()

    cdef int after_python(self) except -1:
        if self.layout.interrupt is not None:
            raise self.layout.interrupt
        if self.watched_settings or self.watched_stepped:
            kinds = self.editor.accept_writes()
            if not kinds.isdisjoint(SETTINGS):  # the phases to come observe the state anyway
                self.take_in(kinds)
        return 0

    cpdef int take_in(self, set kinds) except -1:
        """Update what depends on fields of these kinds, after a checked change to them."""
        if "parameter" not in kinds and not kinds.isdisjoint(SETTINGS):  # deriving again would overwrite it
            self.layout.watched.keep(True)
            self.share_parameters()
        return self.refresh("parameter" in kinds) if kinds else 0

    cdef int share_parameters(self) except -1:
        shared = not self.hooks.resets_write_parameters() and self.editor.worlds_share_settings()
        self.context.shared_parameters = -1 if shared else 0
        return 0

    cdef int save(self) except -1:
        if self.hooks.resets_write_parameters():
            self.rollback.parameters_are_saved = False
        self.rollback.save()
        return 0

    cdef int undo(self) except -1:
        self.layout.watched.discard()
        self.rollback.restore()
        for name in "reward", "leaving":
            if name in self.layout.internals:
                self.layout.internals[name].view.fill(0)
        self.tiles.forget_history()
        self.take_failures()
        return self.refresh(True)

    cpdef int refresh(self, bint settings_changed=False) except -1:
        """Bring derived and output fields up to date with what they are made from."""
        if settings_changed:
            if self.rollback is not None:
                self.rollback.parameters_are_saved = False
            if self.hooks.wrappers is not None:
                self.hooks.wrappers.refresh()
            self.context.shared_parameters = 0
            self.run(DERIVE)
            self.share_parameters()
        if self.populated:
            self.run(OBSERVE_KERNEL if self.advancing else OBSERVE)
        return 0

    def note_restored(self):
        """Update what depends on the state, after all of it has been written to the table."""
        self.tiles.forget_history()
        self.refresh(True)
        self.started = True

    # Failures.

    cpdef dict take_failures(self):
        """Forget the failures, and return the reason for each by world."""
        slots, causes = self.layout.internals["failure"].view, self.layout.causes
        cdef dict reasons = {}
        for i in np.flatnonzero(slots).tolist():
            reasons[i] = causes[i] if i in causes else self.context.failures[<Py_ssize_t>i].decode(errors="replace")
            slots[i] = 0
        causes.clear()
        self.layout.interrupt, self.context.failed = None, False
        return reasons

    cpdef int raise_failures(self, result) except -1:
        """Raise a ``StepError`` that carries ``result``, if any world failed in this call."""
        if not self.context.failed and not (self.job.source != NULL and self.earlier_failures):
            return 0
        reasons, self.earlier_failures = self.take_failures() | (self.earlier_failures or {}), None
        if reasons:
            raise_step_error(self.layout.name, reasons, result)
        return 0

    def call_hook(self, str hook, Py_ssize_t i):
        """Run one compiled hook on one world, with none of the bookkeeping, to see what it writes."""
        self.layout.check_index(i)
        if hook == "reset":
            self.kernel.reset(i)
        elif hook == "step":
            self.context.clock += 1
            self.kernel.step(i, i + 1)
            self.context.clock -= 1
        elif hook == "observe":
            self.kernel.observe(i, i + 1)
        elif hook == "derive":
            self.kernel.derive(i, i + 1)
        else:
            raise ValueError(f"there is no hook named {hook!r}")
