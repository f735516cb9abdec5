cimport cython

from operant.engine._runtime.hooks cimport Hooks
from operant.engine._runtime.job cimport Job
from operant.engine._runtime.outputs cimport Mode, Outputs
from operant.engine._runtime.sources cimport ActionSource
from operant.engine._runtime.tiles cimport Phase, Tiles
from operant.engine._runtime.tuner cimport ThreadTuner
from operant.engine.commands cimport CommandQueue
from operant.engine.kernel cimport Kernel, _TileContext


@cython.final
cdef class Scheduler:
    cdef readonly Kernel kernel
    cdef readonly object layout, table, totals, editor
    cdef readonly object limit              # of an episode's steps, or None
    cdef readonly CommandQueue commands     # None unless the kernel takes them
    cdef readonly object seconds            # of each world's last step, if profiling
    cdef readonly int max_threads           # that any call will use
    cdef public bint started                # an environment has reset it, or it was restored
    cdef public bint seeded                 # its engine has reset it, or given out its random streams
    cdef bint populated                     # its worlds have been reset, so hooks may read their state
    cdef _TileContext context
    cdef Hooks hooks
    cdef Tiles tiles
    cdef object wanted_threads              # the user's number, or None
    cdef ThreadTuner step_tuner, ahead_tuner
    cdef tuple loaders                      # an ActionLoader for each agent,
    cdef object loader_table                # and their addresses
    cdef bint multi_agent
    cdef object callbacks, rollback         # both None unless the kernel runs Python in its steps
    cdef object repeat_rollback             # as `rollback`, for one repeat of an action
    cdef dict watched_settings, watched_stepped  # the layout's copies of what Python may write to

    # The present call's.
    cdef bint busy
    cdef bint advancing                     # in a staged step, the wrappers have yet to hear of it
    cdef Job* job
    cdef Outputs outputs
    cdef int team                           # threads
    cdef dict earlier_failures              # of the steps that it has run ahead

    cdef int make_tiles(self) except -1
    cdef bint is_learning(self) noexcept
    cpdef int check_idle(self) except -1
    cdef int acquire(self) except -1
    cdef int prepare(self) except -1
    cdef void release(self) noexcept
    cdef void use(self, Outputs outputs) noexcept
    cdef int choose_team(self, ThreadTuner tuner) except -1
    cdef void parallel_for(self, Phase phase) noexcept nogil
    cdef int run(self, Phase phase) except -1
    cdef int load_actions(self, actions, bint batched) except -1
    cdef int begin_step(self, Outputs outputs, Mode mode) except -1
    cpdef int step(self, actions, Outputs outputs, Mode mode, bint batched) except -1
    cdef int measured_step(self) except -1
    cdef int measure_restarted(self) except -1
    cdef int staged_step(self) except -1
    cdef int staged_advance(self, rollback) except -1
    cdef int staged_repeats(self) except -1
    cdef int staged_finish(self) except -1
    cdef int follow_restarts(self) except -1
    cdef int steps_ahead(self, Py_ssize_t first, Py_ssize_t last, first_failures) except -1
    cpdef int reset(self, chosen, seeds, reseed, Outputs outputs=*, options=*) except -1
    cdef int staged_reset(self) except -1
    cdef int call_on_live(self, callback, rollback) except -1
    cdef int call_after_reset(self, restarted) except -1
    cdef int after_python(self) except -1
    cdef int undo(self) except -1
    cpdef int take_in(self, set kinds) except -1
    cdef int share_parameters(self) except -1
    cdef int save(self) except -1
    cdef int run_reset(self) except -1
    cpdef int refresh(self, bint settings_changed=*) except -1
    cpdef dict take_failures(self)
    cpdef int raise_failures(self, result) except -1
    cdef bint any_restarted(self) noexcept
