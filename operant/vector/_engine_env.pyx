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
    cdef public object _lender          # holds the spare engine on which its copies take turns
    cdef public int _turns              # how often its world has been loaded into that engine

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
        """How the environment renders: ``None``, or one of ``metadata["render_modes"]``. It can be assigned."""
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
        """The ``BatchedEngine`` underneath, for reading and writing fields and for snapshots."""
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
        """Step every world, and treat those whose episode ends as ``autoreset_mode`` says.

        Operant writes straight into the arrays that you receive, and they are yours to keep. It reuses one only after
        you have dropped it and every view or tensor made from it, so ``torch.from_numpy`` and DLPack need no copy.
        With ``copy=False``, the next call overwrites them.

        Parameters
        ----------
        actions : array, list or CPU tensor, shape (num_envs, ...)
            An action for each world, with any real dtype and any strides. A finite continuous action reaches the
            environment as it is, even if it is outside its ``Box``.
        out : C-contiguous array or CPU tensor, optional
            Memory of your own in which to write the observations. It must have their shape and dtype. For nested
            observations, pass a dict or a tuple of such arrays.

        Returns
        -------
        observations : array, shape (num_envs, ...)
            For a ``Dict`` or a ``Tuple`` space, it is a dict or a tuple of arrays.
        rewards : float32 array, shape (num_envs,)
            Each world's reward.
        terminated : bool array, shape (num_envs,)
            Whether the task has ended the episode.
        truncated : bool array, shape (num_envs,)
            Whether a time limit has ended the episode. Both flags can be set at once.
        info : dict
            As in Gymnasium, each ``key`` has a row for each world, and ``_key`` marks the rows that have a value.
            In ``"SameStep"`` mode it also has the keys that ``step_auto_reset`` describes.

        Raises
        ------
        ArgumentError
            If the actions have the wrong shape, one is not finite, or a discrete one is fractional or out of range.
            The message names the row. The whole batch is checked first, so no world has moved.
        ResetNeededError
            Before the first ``reset``, or if a world has ended and ``autoreset_mode`` is ``"Disabled"``.
        StepError
            If some worlds failed. The others have moved, and the error's ``result`` has their results.
        """
        return self.running().step(actions, self._mode, out)

    def step_auto_reset(self, actions, out=None):
        """Step as ``step`` does, and restart each world that ends in this same step, whatever ``autoreset_mode`` is.

        The observation of such a world is the first of its new episode, while its reward and flags belong to the
        episode that ended. ``info`` also has these keys:

        - ``"final_obs"`` has every world's observation from before any restart, so it is the true next observation in
          all rows.
        - ``"_final_obs"`` marks the worlds that restarted.
        - ``"final_info"`` has the last infos of those worlds, and ``"_final_info"`` marks them. These two are there
          only if some world restarted.
        """
        return self.running().step(actions, SAME_STEP, out)

    def step_no_reset(self, actions, out=None):
        """Step as ``step`` does, but restart no world, whatever ``autoreset_mode`` is.

        A world whose episode has ended keeps its last observation and flags, and gets zero reward, until you reset it
        with ``reset_envs``.

        Examples
        --------
        Play exactly one episode in each world:

        >>> import operant
        >>> envs = operant.make("CartPole-v1", 64, seed=0)
        >>> obs, info = envs.reset()
        >>> for _ in range(500):
        ...     obs, reward, terminated, truncated, info = envs.step_no_reset([0] * 64)
        >>> envs.episode_stats().count
        64
        """
        return self.running().step(actions, HOLD, out)


cdef class SingleEnv(EngineEnv):
    def step(self, action):
        """Take one action, and return the observation, reward, terminated, truncated and info."""
        return self.running().step_single(action)
