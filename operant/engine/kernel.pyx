"""The base class of every environment."""

cimport cython

import contextlib
from types import MethodType

import numpy as np
from gymnasium.spaces import Discrete

from operant.engine._observe.tree import declare_tree
from operant.engine._state.layout import Layout
from operant.engine.errors import ConfigError


@cython.final
cdef class _TileContext:
    def __init__(self, layout):
        internals = layout.internals
        cdef size_t[::1] failures = internals["failure"].storage
        self.layout, self.tile_size = layout, layout.tile_size
        self.streams = internals["stream"].storage.reshape(-1)
        self.episode_start = internals["episode_start"].storage
        self.failures = <const char**>&failures[0]


cdef class Kernel:
    """The equations of one world, which the engine runs for many.

    A subclass declares its fields in ``__init__`` and overrides the hooks of ``kernel.pxd``.
    Each declaration returns the array to keep in a typed memoryview. A scalar field is indexed
    ``[world]`` and a shaped one ``[component..., world]``, which vectorizes across worlds. With
    ``world_major=True`` it is ``[world, component...]``, which vectorizes along components.
    The world axis may be longer than ``num_worlds``.

    A kernel that needs Python in its step overrides any of ``before_step``, ``after_step`` and
    ``after_reset``. Each works on whole batches through ``view``. If one raises, the call is undone.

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
    name : str, optional
        What messages and snapshots call the environment. By default, its class's name and its id.
    calls_python : bool
        The compiled hooks call Python. They then run on one thread, and the whole call is undone
        if one passes an interrupt, such as ``KeyboardInterrupt``, to ``fail_with``.
    owns_time_limit : bool
        The constructor's arguments decide ``max_episode_steps``, so ``register`` must not fix it in Gymnasium.
    metadata : dict, optional
        Added to the ``metadata`` of its environments.
    step_reads_outputs : bool
        False promises that ``step`` reads nothing that ``observe`` writes. ``simulate`` and the planners then
        observe only after their last step.
    sum_size : int, optional
        Sums over the batch, for ``Normalize`` and ``episode_stats``, are first taken over so many worlds, which
        decides their last bits. It must divide ``tile_size``, which is its default. To enlarge the tiles and keep
        those bits, give their old size.

    Attributes
    ----------
    render_fps : int
    geometry : Geometry or None
        Which fields lie on cells.
    commands : CommandQueue or None
        What takes commands, for a kernel without actions.
    single_threaded : bool
    tags : EnvTags or None
        The meaning of the observations and actions, for ``operant.run``.
    """

    render_fps = 30
    geometry = None
    commands = None
    single_threaded = False
    tags = None

    def __init__(self, num_worlds, action_space=None, *, max_episode_steps=None, tile_size=512,
                 live_only=False, flush_subnormals=False, name=None, calls_python=False, owns_time_limit=False,
                 metadata=None, step_reads_outputs=True, sum_size=None):
        if self._tiles is not None:
            raise RuntimeError(f"{type(self).__name__}.__init__ has already run")
        layout = Layout(type(self).__name__, num_worlds, action_space, max_episode_steps, tile_size,
                        live_only, flush_subnormals, name, calls_python, owns_time_limit, metadata)
        layout.step_reads_outputs = bool(step_reads_outputs)
        if sum_size is not None:
            layout.sum_by(sum_size)
        self.num_worlds = layout.num_worlds
        self.rewards = layout.internals["reward"].storage
        self.reward = layout.internals["reward"].storage[0]
        self.terminated = layout.internals["terminated"].storage
        self._tiles = _TileContext(layout)

    def state(self, name, dtype=np.float32, shape=(), *, low=None, high=None, finite=True, world_major=False,
              on_set=None, noise_key=False):
        """Declare something that ``reset`` and ``step`` write.

        ``set_field``, ``set_state`` and writes through ``view`` refuse values outside ``low`` and ``high``,
        and the kernel must keep within them. ``finite=False`` lets ``set_field`` store NaN and infinity.

        ``on_set(chosen)`` is called after ``set_field`` or a view has changed the field, with a flag for each
        world, to bring other state in line with it. If it raises, the change is undone.

        ``noise_key=True`` marks randomness that was drawn ahead, such as a stream of your own. A seeded
        ``copy_worlds`` draws it anew: floats from [0, 1), and integers from their whole range.
        """
        return layout_of(self).declare("state", name, dtype, shape, low=low, high=high, finite=finite,
                                       world_major=world_major, on_set=on_set, is_noise_key=bool(noise_key)).storage

    def objects(self, name, initial):
        """Declare state that is a Python object for each world, and return the array that callbacks keep it in.

        Undo puts back the objects but not their contents, so replace an object in place of changing it.
        A snapshot holds those that are plain data. For any other, restoring it calls ``initial()``.
        """
        return layout_of(self).add_objects(name, initial)

    def parameter(self, name, value, dtype=np.float32, shape=(), *, low=None, high=None, positive=False,
                  finite=True, world_major=False, formerly=None):
        """Declare a constant that may differ between worlds and change through ``set_params``.

        ``name`` should be the argument of ``__init__`` that ``value`` came from. If it used to be a number in
        the code, give that as ``formerly``, and snapshots from then still load.
        """
        return layout_of(self).declare("parameter", name, dtype, shape, value=value, low=low, high=high,
                                       positive=positive, finite=finite, world_major=world_major,
                                       formerly=formerly).storage

    def derived(self, name, dtype=np.float32, shape=(), *, world_major=False):
        """Declare a function of the parameters, which the ``derive`` hook writes."""
        return layout_of(self).declare("derived", name, dtype, shape, world_major=world_major).storage

    def output(self, name, dtype=np.float32, shape=(), *, low=None, high=None, by_agent=False, world_major=False):
        """Declare a function of the state, which the ``observe`` hook writes. Snapshots leave it out.

        ``by_agent=True`` puts an axis of agents before ``shape``, and each agent observes only its row.
        """
        return layout_of(self).declare("output", name, dtype, shape, low=low, high=high, by_agent=by_agent,
                                       world_major=world_major).storage

    def info(self, name, dtype=np.float32, shape=(), *, at_reset=True, by_agent=False, world_major=False,
             formerly=None):
        """Declare a value reported as ``info[name]``. The engine zeroes it before ``reset``.

        A ``bool`` value is stored as a C ``int``. With ``at_reset=False`` only steps report it.
        ``by_agent=True`` puts an axis of agents before ``shape``, and gives each PettingZoo agent its row.
        With ``formerly``, snapshots from before the kernel had this value still load, and give it that value.
        """
        return layout_of(self).declare("info", name, dtype, shape, at_reset=at_reset, by_agent=by_agent,
                                       world_major=world_major, formerly=formerly).storage

    def option(self, name, default, dtype=np.float32, shape=(), *, low=None, high=None, not_below=None):
        """Declare a reset option. It holds ``default``, except during a reset that gives it.

        ``not_below`` names an earlier option that this one must be at least.
        """
        return layout_of(self).declare("option", name, dtype, shape, value=default, low=low, high=high,
                                       not_below=not_below).storage

    def table(self, name, values, dtype=None):
        """Declare read-only data that all worlds share. Keep it in a ``const`` memoryview."""
        return layout_of(self).add_table(name, values, dtype)

    def constant(self, name, values):
        """Declare read-only data with a row for each world. A snapshot fits only worlds that have the same."""
        return layout_of(self).add_constant(name, values)

    def declare_rules(self, rules, *, former_class=None, former_rules=None):
        """Say what decides trajectories besides fields and tables, so that a snapshot of other rules is refused.

        ``rules`` is a dict by name, and stands in for the constructor's arguments. Data counts by value,
        and functions and other objects by name and settings. If the class has been renamed, ``former_class``
        is the name that snapshots of version 1 know it by. If a rule used to be given in another form,
        ``former_rules`` has that form under its name, so that older snapshots still match.
        """
        layout_of(self).add_rules(rules, former_class, {} if former_rules is None else former_rules)

    def pin_arguments(self, **arguments):
        """Give the constructor's arguments that repeat what it has drawn from ``operant.engine.build_rng``.

        Copies, pickles, checks and resumed runs are built with these in place of the user's.
        """
        layout_of(self).pin_arguments(arguments)

    def reserve_workspace(self, size):
        """Ask for ``size`` bytes of temporary memory for each thread, which hooks get from ``workspace``."""
        layout_of(self).reserve_workspace(size)

    def actions(self, agent=None, dtype=None):
        """The actions, indexed ``[component..., world]``: C ints if discrete, else the Box's dtype.

        ``dtype`` picks float32 or float64 for a Box. With several agents, name one, or get
        ``[agent, component..., world]`` if their actions have one shape.
        """
        return layout_of(self).action_storage(agent, dtype)

    def action_mask(self, *, pettingzoo_info=True, world_major=False):
        """Which Discrete actions are allowed: int8 flags, ``[action, world]``, for ``observe`` to write.

        They are reported as ``info["action_mask"]``. With several agents, who must have equally many
        actions, they are ``[agent, action, world]``. The engine does not refuse a masked action.
        A game that observes its masks may keep them out of PettingZoo's infos with ``pettingzoo_info=False``.
        """
        layout = layout_of(self)
        spaces = list(layout.action_spaces.values())
        sizes = {space.n if isinstance(space, Discrete) else None for space in spaces}
        if len(sizes) != 1 or None in sizes:
            raise ConfigError(f"an action mask needs Discrete actions of one size, but {layout.name} has {spaces}. "
                              "Declare masks of another shape with info().")
        mask = self.info("action_mask", np.int8, int(sizes.pop()), by_agent=layout.multi_agent,
                         world_major=world_major)
        layout.mask_in_pettingzoo_info = bool(pettingzoo_info)
        return mask

    def step_limit(self):
        """An array of one C ``long long``: the ticks after which the engine truncates an episode, or 0 for never.

        It is filled after ``__init__``, since the user may replace the kernel's ``max_episode_steps``.
        """
        layout_of(self).reads_limit = True
        return layout_of(self).step_limit

    def truncations(self):
        """Flags (C ints, ``[world]``) with which ``step`` truncates an episode before its time limit.

        They are the state field ``truncated``, which the engine zeroes before ``reset``.
        """
        return layout_of(self).add_truncations()

    def departures(self):
        """Flags (C shorts, ``[agent, world]``) with which ``step`` ends one agent's episode early.

        They are zero before each step. An agent gets that step's reward and none after it, and the
        world terminates when all have left. The kernel still receives actions for such an agent.
        """
        return layout_of(self).departures()

    def turns(self):
        """Declare that the agents take turns, and return whose move it is: C ints, ``[world]``.

        It is the state field ``to_play``, an agent's place in the dict of action spaces, which ``reset`` and
        ``step`` write. Only that agent's action is checked and passed on, so read no other.
        It is reported as ``info["to_play"]``.
        """
        return layout_of(self).add_turns()

    def observes(self, *entries, agent=None, low=None, high=None, shape=None, dtype=np.float32):
        """Say what is observed. Without this call it is every state field. Without ``agent`` it holds for all.

        Field names or ``ObsEntry`` objects are flattened and joined in one Box, with this ``shape`` and ``dtype``.
        ``low`` and ``high`` replace the fields' bounds in the observation space.

        One dict gives a Dict space and one tuple a Tuple, and they nest. Each leaf is a name, an ``ObsEntry``
        or an ``ObsLeaf``, which has those four arguments itself. A leaf keeps its field's shape and dtype, and a
        bounded integer scalar is Discrete. So ``observes(ObsLeaf("cell"))`` gives a bare Discrete space.
        """
        layout_of(self).set_observation(declare_tree(entries, low, high, shape, dtype), agent)

    def global_state(self, *entries):
        """Say what ``state()`` gives a centralized critic. Without this call it is every state field.

        The entries are as in ``observes``, except that a ``by_agent`` field gives every agent's row.
        """
        layout_of(self).set_global_state(declare_tree(entries))

    def expose(self, /, *names, **attributes):
        """Give the kernel's environments more attributes than its fields and its constructor's arguments.

        ``names`` are Python attributes, properties or methods of the kernel, which are read-only. Each of
        ``attributes`` is a field's name, a tuple of names to join in one array, or an ``operant.engine.Attribute``.
        """
        layout_of(self).add_exposed(names, attributes)

    def report_obs_mask(self):
        """Report which values of each agent's observation are valid, as flat uint8 in ``info["obs_mask"]``."""
        layout_of(self).reports_mask = True

    def view(self, name):
        """A writable view, batch axis first, of a field or of ``reward``, ``terminated`` or ``action``.

        What is written through it is checked against the field's bounds, and takes effect, when the callback
        returns or else at the engine's next call. That slows every call for as long as the view is kept.
        """
        return layout_of(self).view(name)

    def ticks(self):
        """A new array with each world's tick."""
        starts = layout_of(self).kernel_starts.view
        return np.subtract(self._tiles.clock, starts, dtype=np.int64)

    def fail_with(self, Py_ssize_t i, cause):
        """Report that world ``i`` failed, with the exception ``cause``.

        From ``before_step`` or ``after_step``, it leaves that world as it was before the step.
        """
        layout = layout_of(self)
        layout.check_index(i)
        if not isinstance(cause, BaseException):
            raise TypeError(f"cause must be an exception, but is {cause!r}")
        layout.causes[i] = cause
        if not isinstance(cause, Exception):
            layout.interrupt = cause
        self.fail(i, "")

    def is_interrupted(self):
        """Whether ``fail_with`` was given an interrupt in this call, so that further work would be discarded."""
        return layout_of(self).interrupt is not None

    # The Python hooks. The engine calls only those that are overridden.

    def before_step(self, live):
        """Runs after the actions are checked. ``live`` has a flag for each world that will be stepped."""
        return pass_on(self, "before_step", live)

    def after_step(self, live):
        """Runs after the dynamics, before time limits and restarts. ``live`` marks the worlds that were stepped."""
        return pass_on(self, "after_step", live)

    def after_reset(self, restarted):
        """Runs after the worlds marked in ``restarted`` have been reset, before they are observed."""
        return pass_on(self, "after_reset", restarted)

    def check_params(self, **params):
        """Raise ``ValueError`` if the parameters, all given as arrays by world, do not fit together."""

    def render(self, i):
        """World ``i`` as a uint8 picture of shape (height, width, 3)."""
        if not has_hook(self, "render"):
            raise NotImplementedError(f"{layout_of(self).name} has no render method")
        return pass_on(self, "render", i)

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
    if kernel is None or kernel._tiles is None:
        raise TypeError(f"{type(kernel).__name__}.__init__ must first call super().__init__(num_worlds, ...)")
    return kernel._tiles.layout


def member_of(Kernel kernel not None, str name):
    """A kernel's own value for a hook or an attribute that Kernel declares, or else None."""
    value = getattr(kernel, name)
    definition = value.__func__ if isinstance(value, MethodType) else value
    if definition is not getattr(Kernel, name):
        return value
    # What Kernel's own would hide: a mixin that is listed after the kernel's class, or `__getattr__`.
    value = getattr(super(Kernel, kernel), name, None)
    if value is None and hasattr(type(kernel), "__getattr__"):
        with contextlib.suppress(AttributeError):
            return kernel.__getattr__(name)
    return value


def has_hook(Kernel kernel not None, str name):
    return callable(member_of(kernel, name))


cdef object pass_on(Kernel kernel, str name, argument):
    """Keep Kernel's empty hooks from hiding those of a mixin that is listed after the kernel's class."""
    hook = getattr(super(Kernel, kernel), name, None)
    return None if hook is None else hook(argument)
