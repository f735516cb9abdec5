"""The base class of every environment."""

import numpy as np
from gymnasium.spaces import Discrete

from operant.engine._layout import Layout
from operant.engine.errors import ConfigError


cdef class Kernel:
    """The equations of one world, which the engine runs for many.

    A subclass declares its fields in ``__init__`` and overrides the hooks of ``kernel.pxd``.
    Each declaration returns the array to keep in a typed memoryview. A scalar field is indexed
    ``[world]`` and a shaped one ``[component..., world]``, which vectorizes across worlds. With
    ``world_major=True`` it is ``[world, component...]``, which vectorizes along components.
    The world axis may be longer than ``num_worlds``.

    A kernel that needs Python in its step defines any of ``before_step(live)``,
    ``after_step(live)`` and ``after_reset(restarted)``. Each takes a boolean array with a row
    for each world, and works on whole batches through ``view``. If one raises, the call is undone.

    Parameters
    ----------
    num_worlds : int
    action_space : gymnasium.Space, dict of them by agent, or None
        Discrete, MultiDiscrete, MultiBinary or Box. A dict names several agents.
    max_episode_steps : int or None
        The time limit, unless the user gives another.
    tile_size : int
        Worlds handed to a hook at once, from 1 to 512. Lower it for large worlds.
    live_only : bool
        Never step an ended world. By default the engine may step it and undo that, which is
        faster for small worlds but wrong for a step with effects outside the declared fields.
    flush_subnormals : bool
        Treat subnormal numbers as zero in the hooks.
    """

    render_fps = 30

    def __init__(self, num_worlds, action_space=None, *, max_episode_steps=None, tile_size=512,
                 live_only=False, flush_subnormals=False):
        if self._layout is not None:
            raise RuntimeError(f"{type(self).__name__}.__init__ has already run")
        layout = Layout(type(self).__name__, num_worlds, action_space, max_episode_steps, tile_size,
                        live_only, flush_subnormals)
        cdef size_t[::1] failures = layout.private["failure"].storage
        self.num_worlds = layout.num_worlds
        self.rewards = layout.private["reward"].storage
        self.reward = layout.private["reward"].storage[0]
        self.terminated = layout.private["terminated"].storage
        self._born = layout.private["born"].storage
        self._streams = layout.private["stream"].storage.reshape(-1)
        self._failures = <const char**>&failures[0]
        self._causes = {}
        self._layout = layout

    def state(self, name, dtype=np.float32, shape=(), *, low=None, high=None, finite=True, world_major=False):
        """Declare something that ``reset`` and ``step`` write.

        ``set_field`` refuses values outside ``low`` and ``high``, and so does ``set_state``: the
        kernel must keep within them. ``finite=False`` lets ``set_field`` store NaN and infinity.
        """
        return layout_of(self).declare("state", name, dtype, shape, low=low, high=high, finite=finite,
                                       world_major=world_major).storage

    def parameter(self, name, value, dtype=np.float32, shape=(), *, low=None, high=None, positive=False,
                  finite=True, world_major=False):
        """Declare a constant that may differ between worlds and change through ``set_params``.

        ``name`` should be the argument of ``__init__`` that ``value`` came from.
        """
        return layout_of(self).declare("parameter", name, dtype, shape, value=value, low=low, high=high,
                                       positive=positive, finite=finite, world_major=world_major).storage

    def derived(self, name, dtype=np.float32, shape=(), *, world_major=False):
        """Declare a function of the parameters, which the ``derive`` hook writes."""
        return layout_of(self).declare("derived", name, dtype, shape, world_major=world_major).storage

    def output(self, name, dtype=np.float32, shape=(), *, low=None, high=None, by_agent=False, world_major=False):
        """Declare a function of the state, which the ``observe`` hook writes. Snapshots leave it out.

        ``by_agent=True`` puts an axis of agents before ``shape``, and each agent observes only its row.
        """
        return layout_of(self).declare("output", name, dtype, shape, low=low, high=high, by_agent=by_agent,
                                       world_major=world_major).storage

    def info(self, name, dtype=np.float32, shape=(), *, at_reset=True, by_agent=False, world_major=False):
        """Declare a value reported as ``info[name]``. The engine zeroes it before ``reset``.

        A ``bool`` value is stored as a C ``int``. With ``at_reset=False`` only steps report it.
        ``by_agent=True`` puts an axis of agents before ``shape``, and gives each PettingZoo agent its row.
        """
        return layout_of(self).declare("info", name, dtype, shape, at_reset=at_reset, by_agent=by_agent,
                                       world_major=world_major).storage

    def option(self, name, default, dtype=np.float32, shape=(), *, low=None, high=None, not_below=None):
        """Declare a reset option. It holds ``default``, except during a reset that gives it.

        ``not_below`` names an earlier option that this one must be at least.
        """
        return layout_of(self).declare("option", name, dtype, shape, value=default, low=low, high=high,
                                       not_below=not_below).storage

    def table(self, name, values, dtype=None):
        """Declare read-only data that all worlds share. Keep it in a ``const`` memoryview."""
        return layout_of(self).add_table(name, values, dtype)

    def reserve_workspace(self, size):
        """Ask for ``size`` bytes of temporary memory for each thread, which hooks get from ``workspace``."""
        layout_of(self).reserve_workspace(size)

    def actions(self, agent=None, dtype=None):
        """The actions, indexed ``[component..., world]``: C ints if discrete, else the Box's dtype.

        ``dtype`` picks float32 or float64 for a Box. With several agents, name one, or get
        ``[agent, component..., world]`` if their actions have one shape.
        """
        return layout_of(self).action_storage(agent, dtype)

    def action_mask(self):
        """Which Discrete actions are allowed: int8 flags, ``[action, world]``, for ``observe`` to write.

        They are reported as ``info["action_mask"]``. With several agents, who must have equally many
        actions, they are ``[agent, action, world]``. The engine does not refuse a masked action.
        """
        layout = layout_of(self)
        spaces = list(layout.action_spaces.values())
        sizes = {space.n if isinstance(space, Discrete) else None for space in spaces}
        if len(sizes) != 1 or None in sizes:
            raise ConfigError(f"an action mask needs Discrete actions of one size, but {layout.name} has {spaces}. "
                              "Declare masks of another shape with info().")
        return self.info("action_mask", np.int8, int(sizes.pop()), by_agent=layout.multi_agent)

    def departures(self):
        """Flags (C shorts, ``[agent, world]``) with which ``step`` ends one agent's episode early.

        They are zero before each step. An agent gets that step's reward and none after it, and the
        world terminates when all have left. The kernel still receives actions for such an agent.
        """
        return layout_of(self).departures()

    def observes(self, *entries, agent=None, low=None, high=None, shape=None, dtype=np.float32):
        """Say what is observed: field names or ``ObsEntry`` objects, flattened and joined.

        Without this call it is every state field. ``low`` and ``high`` replace the fields' bounds in
        the observation space. Without ``agent`` it holds for every agent.
        """
        layout_of(self).set_observation(entries, agent, low, high, shape, dtype)

    def report_obs_mask(self):
        """Report which values of each agent's observation are valid, as uint8 in ``info["obs_mask"]``."""
        layout_of(self).reports_mask = True

    def view(self, name):
        """A writable view, batch axis first, of a field or of ``reward``, ``terminated`` or ``action``."""
        return layout_of(self).view(name)

    def ticks(self):
        """A new array with each world's tick."""
        return np.subtract(self._clock, layout_of(self).private["born"].view, dtype=np.int64)

    def fail_with(self, Py_ssize_t i, cause):
        """From ``before_step`` or ``after_step``: world ``i`` failed, with the exception ``cause``."""
        layout_of(self).check_index(i)
        if not isinstance(cause, BaseException):
            raise TypeError(f"cause must be an exception, but is {cause!r}")
        self._causes[i] = cause
        self.fail(i, "")

    def check_params(self, **params):
        """Raise ``ValueError`` if the parameters, all given as arrays by world, do not fit together."""

    def __reduce__(self):
        raise TypeError("a kernel is pickled through its BatchedEngine or environment")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        pass

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass


cpdef layout_of(Kernel kernel):
    """Everything that a kernel has declared."""
    if kernel is None or kernel._layout is None:
        raise TypeError(f"{type(kernel).__name__}.__init__ must first call super().__init__(num_worlds, ...)")
    return kernel._layout
