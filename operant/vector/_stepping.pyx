"""The step methods of the environments, compiled because a small batch takes under a microsecond."""

from operant.engine._results cimport Results
from operant.engine._tiles cimport HOLD, SAME_STEP, Mode


cdef class Stepping:
    cdef public Results _results

    cdef inline Results results(self):
        if self._results is None:
            raise RuntimeError(f"{type(self).__name__}.__init__ has not run")
        return self._results


cdef class BatchStepping(Stepping):
    cdef public Mode _mode

    def step(self, actions, out=None):
        """Step every world, and treat those that end as ``autoreset_mode`` says.

        Parameters
        ----------
        actions : array, list or CPU tensor, shape (num_envs, *single_action_space.shape)
        out : C-contiguous array or CPU tensor, optional
            Where to write the observations. It must have their shape and dtype.

        Returns
        -------
        observations : array, shape (num_envs, *single_observation_space.shape)
        rewards : float32 array, shape (num_envs,)
        terminated, truncated : bool arrays, shape (num_envs,)
        info : dict
            All are yours to keep; with ``copy=False`` the next call overwrites them.
        """
        return self.results().step(actions, self._mode, out)

    def step_auto_reset(self, actions, out=None):
        """As ``step``, but a world that ends restarts at once.

        ``info["final_obs"]`` has every world's observation from before any restart, and
        ``info["_final_obs"]`` marks the worlds that restarted.
        """
        return self.results().step(actions, SAME_STEP, out)

    def step_no_reset(self, actions, out=None):
        """As ``step``, but a world that ends keeps its last observation and flags until ``reset_envs``."""
        return self.results().step(actions, HOLD, out)

    def _step_into(self, actions, out, tuple others not None):
        """``step_auto_reset`` into the caller's rewards, ended flags and truncated flags. It returns the info."""
        return self.results().step(actions, SAME_STEP, out, others)[4]


cdef class SingleStepping(Stepping):
    def step(self, action):
        """Take one action, and return the observation, reward, terminated, truncated and info."""
        return self.results().step_single(action)
