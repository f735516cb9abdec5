"""The bases of the environments on an engine, compiled because a small batch's step takes under a microsecond."""

from operant.engine.internal cimport HOLD, SAME_STEP, Mode
from operant.vector._backend cimport EngineBackend

import copy
import copyreg

from operant.engine.errors import ConfigError
from operant.engine.internal import has_hook
from operant.vector._exposed import add_exposed


cdef class EngineEnv:
    """Gives an environment its ``engine``, ``render_mode`` and ``metadata``, and pickles it."""

    cdef public EngineBackend _backend

    def __init__(self, EngineBackend backend not None, render_mode):
        kernel = backend.engine.kernel
        modes = ["rgb_array"] if has_hook(kernel, "render") else []
        if render_mode not in (None, *modes):
            window = ' For a window, use gym.make(id, render_mode="human") or a HumanRendering wrapper.'
            if backend.by_agent:
                window = " Several agents have no window, but `operant show` saves an animation."
            raise ConfigError(f"render_mode must be one of {[None, *modes]} for {backend.name}, "
                              f"but is {render_mode!r}.{window if modes else ''}")
        self._backend, self.engine, self.render_mode = backend, backend.engine, render_mode
        self.metadata = {"render_modes": modes, "render_fps": kernel.render_fps}
        self.metadata |= copy.deepcopy(backend.layout.metadata)
        add_exposed(self, kernel)

    cdef inline EngineBackend running(self):
        if self._backend is None:
            raise RuntimeError(f"{type(self).__name__}.__init__ has not run")
        return self._backend

    def __reduce__(self):
        return copyreg.__newobj__, (type(self),), self.__getstate__()

    def __getstate__(self):
        cdef EngineBackend backend = self.running()
        backend.check_open()
        return vars(self) | {"_copy": backend.copy, "_batched": backend.batched, "_first_seeds": backend.first_seeds}

    def __setstate__(self, state, by_agent=False):
        state = dict(state)
        self._backend = EngineBackend(state["engine"], state.pop("_first_seeds"), copy=state.pop("_copy"),
                                      batched=state.pop("_batched"), by_agent=by_agent)
        state.pop("_agents", None)
        vars(self).update(state)
        add_exposed(self, self.engine.kernel)


def engine_backend_of(EngineEnv env not None):
    return env.running()


cdef class BatchEnv(EngineEnv):
    cdef public Mode _mode

    def step(self, actions, out=None):
        """Step every world, and treat those that end as ``autoreset_mode`` says.

        Parameters
        ----------
        actions : array, list or CPU tensor, shape (num_envs, *single_action_space.shape)
        out : C-contiguous array or CPU tensor, optional
            Where to write the observations. It must have their shape and dtype. For nested observations it
            is a dict or a tuple of them.

        Returns
        -------
        observations : array, shape (num_envs, *single_observation_space.shape)
            For a Dict or a Tuple space, a dict or a tuple of arrays.
        rewards : float32 array, shape (num_envs,)
        terminated, truncated : bool arrays, shape (num_envs,)
        info : dict
            All are yours to keep; with ``copy=False`` the next call overwrites them.
        """
        return self.running().step(actions, self._mode, out)

    def step_auto_reset(self, actions, out=None):
        """As ``step``, but a world that ends restarts at once.

        ``info["final_obs"]`` has every world's observation from before any restart, and
        ``info["_final_obs"]`` marks the worlds that restarted.
        """
        return self.running().step(actions, SAME_STEP, out)

    def step_no_reset(self, actions, out=None):
        """As ``step``, but a world that ends keeps its last observation and flags until ``reset_envs``."""
        return self.running().step(actions, HOLD, out)


cdef class SingleEnv(EngineEnv):
    def step(self, action):
        """Take one action, and return the observation, reward, terminated, truncated and info."""
        return self.running().step_single(action)
