"""The bases of the environments on an engine, compiled because a small batch's step takes under a microsecond."""

from operant.engine.internal cimport HOLD, SAME_STEP, Mode
from operant.vector._backend cimport EngineBackend

import copy
import copyreg

from operant.engine.errors import ConfigError
from operant.engine.internal import has_hook
from operant.vector._copies import Lender, can_park, park
from operant.vector._exposed import add_attributes
from operant.vector._spec import Specified


cdef class EngineEnv:
    """Gives an environment its ``engine``, ``render_mode`` and ``metadata``, and pickles and copies it."""

    cdef public EngineBackend _backend  # None while it is a copy whose world is `_parked`
    cdef public object _parked
    cdef public object _lender          # of the engine that it shares with its copies
    cdef public int _turns              # that it has had on that engine

    def __init__(self, EngineBackend backend not None, render_mode, modes=("rgb_array",)):
        kernel = backend.engine.kernel
        modes = list(modes) if has_hook(kernel, "render") else []
        self._backend = backend
        self.metadata = {"render_modes": modes, "render_fps": kernel.render_fps}
        self.metadata |= copy.deepcopy(backend.layout.metadata)
        self.render_mode = render_mode
        add_attributes(self, backend)

    @property
    def render_mode(self):
        return vars(self).get("render_mode")

    @render_mode.setter
    def render_mode(self, mode):
        cdef EngineBackend backend = None if self.__native_env__() is None else self.running()
        if backend is not None and mode not in (None, *(modes := self.metadata["render_modes"])):
            window = ' For a window, use gym.make(id, render_mode="human") or a HumanRendering wrapper.'
            if backend.by_agent:
                window = ' For a window, use operant.parallel_env(id, render_mode="human").'
            raise ConfigError(f"render_mode must be one of {[None, *modes]} for {backend.name}, "
                              f"but is {mode!r}.{window if modes and 'human' not in modes else ''}")
        vars(self)["render_mode"] = mode

    cdef inline EngineBackend running(self):
        if self._backend is not None:
            return self._backend
        if self._lender is None:
            raise RuntimeError(f"{type(self).__name__}.__init__ has not run")
        return self._lender.wake(self)

    def _running(self):
        return self.running()

    def __native_env__(self):
        return None if self._backend is None and self._lender is None else self

    def _own_backend(self):
        """A backend that no other copy will use."""
        backend = self.running()
        if self._lender is not None:
            self._lender.give_up(backend)
        return backend

    @property
    def engine(self):
        if self.__native_env__() is None:
            raise AttributeError(f"{type(self).__name__}.__init__ has not run, so there is no engine")
        return self._own_backend().engine

    def _follow_engine(self, arguments):
        """Go on with an engine that has been built again, with these arguments changed."""
        cdef EngineBackend old = self.running()
        self._backend = EngineBackend(old.engine, old.first_seeds, copy=old.copy, batched=old.batched,
                                      by_agent=old.by_agent)
        self._backend.seeds, self._lender = old.seeds, None
        old.close()  # whoever has kept it must not play on in worlds that nobody else sees
        add_attributes(self, self._backend)
        if isinstance(self, Specified):
            self._note_arguments(arguments)

    def __deepcopy__(self, memo):
        cdef EngineEnv other = type(self).__new__(type(self))
        cdef EngineBackend backend = self._backend
        memo[id(self)] = other
        is_ours = type(self).__module__.startswith("operant.")  # a user's class may have its own `__getstate__`
        if not is_ours or (backend is not None and not can_park(backend)):
            other.__setstate__(copy.deepcopy(self.__getstate__(), memo))
            return other
        if self._lender is None:
            self._lender = Lender(self.running())
        other._parked, other._lender = self._parked if backend is None else park(backend), self._lender
        vars(other).update(copy.deepcopy(vars(self), memo))
        return other

    def __reduce__(self):
        return copyreg.__newobj__, (type(self),), self.__getstate__()

    def __getstate__(self):
        cdef EngineBackend backend = self._own_backend()
        backend.check_open()
        return vars(self) | {"engine": backend.engine, "_copy": backend.copy, "_batched": backend.batched,
                             "_first_seeds": backend.first_seeds, "_known_seeds": copy.copy(backend.seeds)}

    def __setstate__(self, state, by_agent=False):
        state = dict(state)
        self._backend = EngineBackend(state.pop("engine"), state.pop("_first_seeds"), copy=state.pop("_copy"),
                                      batched=state.pop("_batched"), by_agent=by_agent)
        self._backend.seeds = state.pop("_known_seeds", None)
        state.pop("_agents", None)
        vars(self).update(state)
        add_attributes(self, self._backend)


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
