"""Opens and closes the records of episodes.

It is compiled because a batch of short episodes does both on most steps, for a world or two, and NumPy took
longer over that than the model did.
"""

import numpy as np

from operant.evaluation._result.episodes import EndReason

cdef signed char TERMINATED = EndReason.TERMINATED, ENV_LIMIT = EndReason.ENV_LIMIT


cdef class Ledger:
    """Steps and times are kept as their readings at an episode's reset, so that a step touches none of them.

    Attributes
    ----------
    episode, seed, start_step, start_time, live : arrays by world
    returns : float64 array, shape (agents, worlds)
    clock : int
        The batch steps so far.
    predict_total, step_total : float
        The seconds that they took.
    started, finished : int
        How many episodes have.
    """

    cdef readonly object episode, seed, start_step, start_time, live, returns
    cdef readonly Py_ssize_t started, finished
    cdef public long long clock
    cdef public double predict_total, step_total
    # By world.
    cdef long long[::1] episode_of, seed_of, step_at_start, row_of
    cdef double[::1] time_at_start, predict_at_start, step_time_at_start
    cdef double[:, ::1] return_of
    cdef unsigned char[::1] is_live
    # The result's columns.
    cdef const long long[::1] indices, seeds
    cdef long long[::1] steps
    cdef double[:, :] rewards
    cdef double[::1] duration_s, predict_ms, step_ms
    cdef unsigned char[::1] terminated, truncated
    cdef signed char[::1] end_reason

    def __init__(self, columns, Py_ssize_t agents, Py_ssize_t worlds):
        self.episode, self.seed, self.start_step, self.row_of = np.zeros((4, worlds), np.int64)
        self.start_time, self.predict_at_start, self.step_time_at_start = np.zeros((3, worlds))
        self.live, self.returns = np.zeros(worlds, bool), np.zeros((agents, worlds))
        self.episode_of, self.seed_of, self.step_at_start = self.episode, self.seed, self.start_step
        self.time_at_start, self.is_live, self.return_of = self.start_time, self.live, self.returns
        self.indices, self.seeds, self.steps = columns["index"], columns["seed"], columns["steps"]
        self.rewards = columns["reward"].reshape(-1, agents)
        self.duration_s, self.predict_ms = columns["duration_s"], columns["predict_ms"]
        self.step_ms, self.end_reason = columns["step_ms"], columns["end_reason"]
        self.terminated, self.truncated = columns["terminated"], columns["truncated"]

    def open(self, const Py_ssize_t[:] worlds, double now):
        """These worlds have been reset, for the next episodes in order."""
        cdef Py_ssize_t k, a, i
        for k in range(worlds.shape[0]):
            i = worlds[k]
            self.row_of[i] = self.started
            self.episode_of[i], self.seed_of[i] = self.indices[self.started], self.seeds[self.started]
            self.step_at_start[i], self.time_at_start[i] = self.clock, now
            self.predict_at_start[i], self.step_time_at_start[i] = self.predict_total, self.step_total
            for a in range(self.return_of.shape[0]):
                self.return_of[a, i] = 0
            self.is_live[i] = True
            self.started += 1

    def close(self, const Py_ssize_t[:] worlds, const unsigned char[:] terminated, const unsigned char[:] truncated,
              const signed char[:] cuts, const long long[:] lengths, double now):
        """These worlds' episodes are over. The other arrays are by world.

        ``cuts``, if given, has the end reason for which the run truncates an episode, or 0. ``lengths`` is
        needed only if some worlds have sat out batch steps.
        """
        cdef Py_ssize_t k, a, i, row
        cdef long long steps
        cdef signed char cut
        for k in range(worlds.shape[0]):
            i = worlds[k]
            row, steps, cut = self.row_of[i], self.clock - self.step_at_start[i], 0 if cuts is None else cuts[i]
            self.steps[row] = steps if lengths is None else lengths[i]
            for a in range(self.return_of.shape[0]):
                self.rewards[row, a] = self.return_of[a, i]
            self.terminated[row], self.truncated[row] = terminated[i], truncated[i] or cut != 0
            self.duration_s[row] = now - self.time_at_start[i]
            self.predict_ms[row] = 1e3 * (self.predict_total - self.predict_at_start[i]) / steps
            self.step_ms[row] = 1e3 * (self.step_total - self.step_time_at_start[i]) / steps
            self.end_reason[row] = TERMINATED if terminated[i] else ENV_LIMIT if truncated[i] else cut
            self.is_live[i] = False
            self.finished += 1
