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
    """The base class of every environment: the equations of one world, which the engine runs for a whole batch.

    A subclass is a ``cdef class``. Its ``__init__`` calls ``super().__init__(num_worlds, action_space)`` and then
    declares its fields with methods such as ``state`` and ``parameter``. It also overrides the compiled hooks,
    ``reset`` and ``step``, which are described in docs/reference/cython.md#hooks-and-helpers. The engine supplies
    threads, seeds, time limits, resets, observations and snapshots.

    **Fields.** A field is a named array with a value for each world. Declaring one returns that array, which you keep
    in a typed memoryview for the hooks to use. Declarations are allowed only in ``__init__``, and each needs its own
    name. In a kernel with actions, ``reward``, ``terminated`` and ``action`` are taken. The ``dtype`` decides the
    memoryview's item type:

    | ``dtype`` | Item type |
    |---|---|
    | ``np.float32``, the default | ``float`` |
    | ``np.float64`` | ``double`` |
    | ``bool``, ``np.int32`` | ``int`` |
    | ``np.int8``, ``np.int16``, ``np.int64`` | ``signed char``, ``short``, ``long long`` |
    | ``np.uint8``, ``np.uint16`` | ``unsigned char``, ``unsigned short`` |
    | ``np.uint32``, ``np.uint64`` | ``unsigned int``, ``unsigned long long`` |

    The ``shape`` is that of one world's value, and the array has one more axis, for the worlds:

    | Declared with | Index for world ``i`` | Memoryview |
    |---|---|---|
    | No shape | ``[i]`` | ``float[::1]`` |
    | ``shape=3`` | ``[k, i]`` | ``float[:, ::1]`` |
    | ``shape=(6, 7)`` | ``[row, column, i]`` | ``float[:, :, ::1]`` |
    | ``shape=(6, 7), world_major=True`` | ``[i, row, column]`` | ``float[:, :, ::1]`` |

    The world comes last by default, so that a loop over worlds reads consecutive values and vectorizes. That axis may
    be padded beyond ``num_worlds``. For a world with hundreds of values, such as a grid, pass ``world_major=True``
    and make the loop over its cells the inner one.

    **Several agents.** Pass a dict of action spaces by agent name. An agent's number is its place in that dict. All
    agents act in every step, unless the kernel calls ``turns``. ``self.rewards[agent, i]`` takes their rewards, and
    ``self.terminated[i]`` ends the episode for all of them.

    **Python callbacks.** A kernel, or a plain Python subclass of one, may override ``before_step``, ``after_step``
    and ``after_reset``. Each is called once for the whole batch, and works on it through ``view``. If one raises an
    exception, the whole step or reset is undone. Only a kernel that has callbacks pays for their extra passes over
    the batch.

    Parameters
    ----------
    num_worlds : int
        The size of the batch. The engine passes it as the first argument of your ``__init__``.
    action_space : gymnasium.Space, or a dict of them by agent, optional
        One world's action space: ``Discrete``, ``MultiDiscrete``, ``MultiBinary`` or ``Box``. Discrete actions must
        fit 32 bits. Without a space, the kernel takes no actions.
    max_episode_steps : int, optional
        The default time limit, which the user may replace. Without it there is none.
    tile_size : int
        The most worlds that a hook is given at once, from 1 to 512. Threads share out these runs of worlds, which are
        called tiles, so lower it if one world is large or slow.
    live_only : bool
        If true, ``step`` is never given a world whose episode has ended. By default the engine may step such a world
        along with its neighbours and then undo that step, random draws included. That is faster for small worlds, but
        wasteful for large ones, and wrong if a step has effects outside the declared fields.
    flush_subnormals : bool
        If true, the hooks treat subnormal floats as zero, so that values which decay do not slow the CPU down.
    name : str, optional
        What messages and snapshots call the environment. By default messages use the class's name, and snapshots use
        its id if it has one.
    calls_python : bool
        Pass true if the compiled hooks call Python. They then run on one thread. If one of them hands an interrupt,
        such as ``KeyboardInterrupt``, to ``fail_with``, the whole call is undone.
    owns_time_limit : bool
        Pass true if an argument of your ``__init__`` decides ``max_episode_steps``. ``operant.register`` then gives
        Gymnasium no fixed limit, so its ``TimeLimit`` wrapper does not cut episodes to the default length.
    metadata : dict, optional
        Entries to add to the ``metadata`` of the kernel's environments. Operant sets ``render_modes``,
        ``render_fps``, ``autoreset_mode``, ``name`` and ``is_parallelizable`` itself, so those keys are refused.
    step_reads_outputs : bool
        Pass false to promise that ``step`` reads nothing that ``observe`` writes. ``simulate`` and the planners then
        run ``observe`` only after their last step, which is faster.
    sum_size : int, optional
        ``operant.wrappers.Normalize`` and ``episode_stats`` first add up groups of this many worlds, which decides
        the last bits of their results. It must divide ``tile_size``, which is its default. If you raise
        ``tile_size``, pass the old size here to keep those bits.

    Attributes
    ----------
    num_worlds : int
        The size of the batch.
    render_fps : int
        The frame rate of videos and windows. It is 30 unless your class sets another.
    single_threaded : bool
        Set it to true to keep all hooks on one thread.
    tags : Tags or None
        What the parts of the observations and actions mean, as an ``operant.evaluation.spec.Tags``, for
        ``operant.run``.
    geometry : Geometry or None
        An ``operant.engine.geometry.Geometry`` that says which fields hold a value for each cell of a grid.
    commands : CommandQueue or None
        The ``CommandQueue`` of a kernel that takes commands in place of actions, as a lattice does.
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
        """Declare a field that changes during an episode.

        The ``reset`` hook must write every state field, and ``step`` updates them. They are saved in snapshots, and a
        user can change them with ``set_field``.

        Parameters
        ----------
        name : str
            The field's name.
        dtype : dtype
            float32, float64, any integer type or ``bool``.
        shape : int or tuple of int
            The shape of one world's value. By default it is a scalar.
        low, high : number or array, optional
            Inclusive bounds, which your hooks must keep to. ``set_field``, ``set_state`` and writes through ``view``
            refuse values outside them, so give bounds to any value that indexes an array. They never change, so a
            bound that depends on a parameter must cover every value which that parameter may be given. They are also
            the bounds of the observation space, unless ``observes`` gives others.
        finite : bool
            If false, ``set_field`` accepts NaN and infinity.
        world_major : bool
            If true, the world is the first index and not the last.
        on_set : callable, optional
            Called as ``on_set(changed)`` after ``set_field`` or a write through ``view``, with a boolean for each
            world. Use it to bring other state in line with the new value. If it raises an exception, the change is
            undone.
        noise_key : bool
            Pass true if the field holds randomness that was drawn ahead, such as a random stream of your own or a
            seed for ``hash_bits``. ``copy_worlds`` with a seed then draws it anew, so that a planner cannot foresee
            those draws. An integer is drawn from its whole range, and must have no bounds. A float is drawn from
            [0, 1).

        Returns
        -------
        ndarray
            Indexed ``[component..., world]``. Keep a float32 scalar in a ``float[::1]``, and a vector in a
            ``float[:, ::1]``. ``Kernel`` has a table of the other types.
        """
        return layout_of(self).declare("state", name, dtype, shape, low=low, high=high, finite=finite,
                                       world_major=world_major, on_set=on_set, is_noise_key=bool(noise_key)).storage

    def objects(self, name, initial):
        """Declare state that is a Python object for each world, for the callbacks to use.

        A reset does not clear it, so do that in ``after_reset``. When a call is undone, the engine puts back the
        earlier objects but not their earlier contents. So replace an object, and do not change it in place.

        A snapshot holds an object that is built from numbers, strings, arrays and Python's containers. When a
        snapshot is restored, any other object is replaced by ``initial()``, with a warning. A pickle keeps them all.

        Parameters
        ----------
        name : str
            The name under which snapshots store the objects.
        initial : callable
            Called with no arguments, once for each world, to make its first object.

        Returns
        -------
        ndarray
            An object array of shape (num_worlds,). Keep it in an ordinary attribute, since hooks cannot use it.
        """
        return layout_of(self).add_objects(name, initial)

    def parameter(self, name, value, dtype=np.float32, shape=(), *, low=None, high=None, positive=False,
                  finite=True, world_major=False, formerly=None):
        """Declare a constant of the equations, such as a mass, that may differ between worlds.

        Users give it to ``operant.make`` and change it with ``set_params``, and ``operant.wrappers.Randomize`` can
        draw it for each episode. A callback may change it through ``view``. It is saved in snapshots.

        Hooks should only read it. If the compiled ``reset`` draws a value for each episode, keep that in a ``state``
        field, which is also faster. ``operant check`` reports a hook that writes a parameter, because the engine
        updates the derived fields after such a write only if it saw ``reset`` make one when the batch was built.

        Parameters
        ----------
        name : str
            The field's name. It should be the name of the argument of ``__init__`` that ``value`` came from.
        value : number or array
            One value for all worlds, or one for each, with shape ``(num_worlds, *shape)``.
        dtype : dtype
            float32, float64, any integer type or ``bool``.
        shape : int or tuple of int
            The shape of one world's value. By default it is a scalar.
        low, high : number or array, optional
            Inclusive bounds. A value outside them is refused.
        positive : bool
            If true, a value must be above 0.
        finite : bool
            If false, a value may be infinite. NaN is always refused.
        world_major : bool
            If true, the world is the first index and not the last.
        formerly : number or array, optional
            The value to use when restoring a snapshot that lacks this parameter. Pass it when you turn a number in
            the code into a parameter, so that older snapshots still load.

        Returns
        -------
        ndarray
            Indexed ``[component..., world]``. Keep a float32 scalar in a ``float[::1]``, and a ``bool`` in an
            ``int[::1]``.
        """
        return layout_of(self).declare("parameter", name, dtype, shape, value=value, low=low, high=high,
                                       positive=positive, finite=finite, world_major=world_major,
                                       formerly=formerly).storage

    def derived(self, name, dtype=np.float32, shape=(), *, world_major=False):
        """Declare a field that is computed from the parameters alone, such as a total mass.

        The ``derive`` hook writes it whenever the parameters change, so that ``step`` need not compute it each time.
        Snapshots leave it out, and it is computed again when one is restored.

        Parameters
        ----------
        name : str
            The field's name.
        dtype : dtype
            float32, float64, any integer type or ``bool``.
        shape : int or tuple of int
            The shape of one world's value. By default it is a scalar.
        world_major : bool
            If true, the world is the first index and not the last.

        Returns
        -------
        ndarray
            Indexed ``[component..., world]``. Keep a float32 scalar in a ``float[::1]``.
        """
        return layout_of(self).declare("derived", name, dtype, shape, world_major=world_major).storage

    def output(self, name, dtype=np.float32, shape=(), *, low=None, high=None, by_agent=False, world_major=False):
        """Declare a field that is computed from the state, such as the cosine of an angle or an image.

        The ``observe`` hook writes it. To make it part of the observation, name it in ``observes``. Snapshots leave
        it out, and it is computed again when one is restored.

        Parameters
        ----------
        name : str
            The field's name.
        dtype : dtype
            float32, float64, any integer type or ``bool``.
        shape : int or tuple of int
            The shape of one world's value, or of one agent's with ``by_agent``. By default it is a scalar.
        low, high : number or array, optional
            Its bounds in the observation space.
        by_agent : bool
            If true, an axis of agents comes before ``shape``, and each agent observes only its own row.
        world_major : bool
            If true, the world is the first index and not the last.

        Returns
        -------
        ndarray
            Indexed ``[component..., world]``, or ``[agent, component..., world]`` with ``by_agent``. Keep a float32
            scalar in a ``float[::1]``, and add a ``:`` for each further axis.
        """
        return layout_of(self).declare("output", name, dtype, shape, low=low, high=high, by_agent=by_agent,
                                       world_major=world_major).storage

    def info(self, name, dtype=np.float32, shape=(), *, at_reset=True, by_agent=False, world_major=False,
             formerly=None):
        """Declare a value that environments report as ``info[name]``.

        ``reset``, ``step`` and ``observe`` may all write it. The engine sets it to zero before ``reset``, and
        otherwise it keeps its value from step to step, unlike the reward. It is saved in snapshots.

        Parameters
        ----------
        name : str
            The field's name, which is its key in ``info``.
        dtype : dtype
            float32, float64, any integer type or ``bool``.
        shape : int or tuple of int
            The shape of one world's value, or of one agent's with ``by_agent``. By default it is a scalar.
        at_reset : bool
            If false, only the info of a step has it, and the info of a reset does not.
        by_agent : bool
            If true, an axis of agents comes before ``shape``, and each PettingZoo agent gets its own row.
        world_major : bool
            If true, the world is the first index and not the last.
        formerly : number or array, optional
            The value to use when restoring a snapshot that lacks this field. Pass it when you add an info to a
            kernel, so that older snapshots still load.

        Returns
        -------
        ndarray
            Indexed ``[component..., world]``, or ``[agent, component..., world]`` with ``by_agent``. Keep a float32
            scalar in a ``float[::1]``, and a ``bool`` in an ``int[::1]``.
        """
        return layout_of(self).declare("info", name, dtype, shape, at_reset=at_reset, by_agent=by_agent,
                                       world_major=world_major, formerly=formerly).storage

    def option(self, name, default, dtype=np.float32, shape=(), *, low=None, high=None, not_below=None):
        """Declare a reset option, which a user passes as ``env.reset(options={name: value})``.

        The field holds the user's value during that one reset, and ``default`` at all other times, automatic resets
        included. Hooks only read it, and snapshots leave it out.

        Parameters
        ----------
        name : str
            The field's name, which is its key in ``options``.
        default : number or array
            One value for all worlds, or one for each.
        dtype : dtype
            float32, float64, any integer type or ``bool``.
        shape : int or tuple of int
            The shape of one world's value. By default it is a scalar.
        low, high : number or array, optional
            Inclusive bounds. A value outside them is refused.
        not_below : str, optional
            The name of an option that was declared earlier. A reset in which this one is the smaller is refused.

        Returns
        -------
        ndarray
            Indexed ``[component..., world]``. Keep a float32 scalar in a ``float[::1]``.
        """
        return layout_of(self).declare("option", name, dtype, shape, value=default, low=low, high=high,
                                       not_below=not_below).storage

    def table(self, name, values, dtype=None):
        """Declare read-only data that all worlds share, such as a map.

        A snapshot holds only a digest of the tables, and is refused by an engine whose tables differ.

        Parameters
        ----------
        name : str
            The table's name.
        values : array_like
            Numbers, in any shape. They are copied.
        dtype : dtype, optional
            By default it is that of ``values``, which is float64 for Python's floats and int64 for its integers.

        Returns
        -------
        ndarray
            A read-only, C-contiguous array that is indexed as ``values`` is, with no axis of worlds. Keep it in a
            ``const`` memoryview, such as ``const float[:, ::1]`` for a float32 matrix.
        """
        return layout_of(self).add_table(name, values, dtype)

    def constant(self, name, values):
        """Declare read-only data that has a row for each world.

        A snapshot is refused by an engine whose constants differ, and ``copy_worlds`` refuses to copy a world into
        one with a different row.

        Parameters
        ----------
        name : str
            The constant's name.
        values : array_like
            Numbers, with shape ``(num_worlds, ...)``. They are copied, and keep their dtype.

        Returns
        -------
        ndarray
            A read-only, C-contiguous array, indexed ``[world, ...]``. Keep it in a ``const`` memoryview, such as
            ``const double[:, ::1]`` for a float64 vector in each world.
        """
        return layout_of(self).add_constant(name, values)

    def declare_rules(self, rules, *, former_class=None, former_rules=None):
        """Say what decides trajectories besides the fields and tables, so that a snapshot of other rules is refused.

        Without this call, the rules are the arguments of your ``__init__``. An argument is compared only if both the
        snapshot and the engine know its value. Those that set parameters, tile sizes, ``live_only``, rendering,
        ``verbose`` or ``debug`` are left out. ``declare_rules({})`` turns that comparison off.

        A snapshot holds a digest of each rule, which is made as follows:

        - Data counts by its value.
        - A function counts by its name, and by the numbers and strings that it closes over. A lambda's body counts too.
        - Any other object counts by its class, and by the numbers and strings that it keeps under the names of its
          constructor's arguments when the batch is built. Its arrays and lists do not count, so an opponent that
          learns stays the same rule.

        Parameters
        ----------
        rules : dict
            The rules by name, such as ``{"opponent": opponent}``. A further call adds to them.
        former_class : str, optional
            The old name of a class that you have renamed. Only snapshots of format version 1 need it.
        former_rules : dict, optional
            If you change how a rule is written but not what it means, give its old form here, under the same name.
            Snapshots with either form then load.
        """
        layout_of(self).add_rules(rules, former_class, {} if former_rules is None else former_rules)

    def pin_arguments(self, **arguments):
        """Record the arguments of ``__init__`` that reproduce what it drew from ``operant.engine.build_rng``.

        Copies, pickles, checks and resumed runs build the kernel again. They pass these arguments in place of the
        user's, and so get the same random map, for example.

        Parameters
        ----------
        **arguments
            Keyword arguments of your ``__init__``, such as ``maze=maze``.
        """
        layout_of(self).pin_arguments(arguments)

    def reserve_workspace(self, size):
        """Ask for temporary memory for each thread, which a hook gets from ``self.workspace(i)``.

        It is not cleared between calls, and snapshots leave it out.

        Parameters
        ----------
        size : int
            The number of bytes. After several calls, the largest size holds.
        """
        layout_of(self).reserve_workspace(size)

    def actions(self, agent=None, dtype=None):
        """Return the array from which ``step`` reads the actions.

        The engine checks each step's actions and copies them into it. Those of a ``Discrete``, ``MultiDiscrete``,
        ``MultiBinary`` or integer ``Box`` space arrive as C ints within their range. Those of any other ``Box``
        arrive finite, but are not clipped to its bounds.

        | Action space | Index for world ``i`` | Memoryview |
        |---|---|---|
        | ``Discrete`` | ``[i]`` | ``int[::1]`` |
        | ``MultiDiscrete``, ``MultiBinary`` | ``[k, i]`` | ``int[:, ::1]`` |
        | A float32 ``Box`` of shape (n,) | ``[k, i]`` | ``float[:, ::1]`` |
        | The same with n = 1, kept as ``self.actions()[0]`` | ``[i]`` | ``float[::1]`` |
        | A dict of ``Discrete`` spaces | ``[agent, i]`` | ``int[:, ::1]`` |
        | A dict of float32 ``Box`` spaces of shape (n,) | ``[agent, k, i]`` | ``float[:, :, ::1]`` |

        Parameters
        ----------
        agent : str, optional
            The name of one agent, to get its actions alone, with no axis of agents. It is required if the agents'
            actions differ in shape or type.
        dtype : dtype, optional
            float32 or float64, for continuous actions. By default it is float64 if the space is, and otherwise
            float32. The first call decides it for all agents.

        Returns
        -------
        ndarray
            Indexed ``[component..., world]``, or ``[agent, component..., world]`` for several agents.
        """
        return layout_of(self).action_storage(agent, dtype)

    def action_mask(self, *, pettingzoo_info=True, world_major=False):
        """Declare flags that say which actions are legal, for the ``observe`` hook to write.

        They are the info field ``action_mask``, so environments report them as ``info["action_mask"]``. Policies,
        planners and ``operant.RandomModel`` obey them. The engine does not refuse an action that is masked out, so
        ``step`` must handle one safely.

        The action space must be ``Discrete``, and of the same size for all agents. For a mask of another shape, use
        ``info``.

        Parameters
        ----------
        pettingzoo_info : bool
            If false, PettingZoo's infos leave the mask out. That suits a game which has it in the observation, under
            the key ``action_mask``, as PettingZoo's board games do.
        world_major : bool
            If true, the world is the first index and not the last.

        Returns
        -------
        ndarray
            int8, with 1 for a legal action and 0 for any other. It is indexed ``[action, world]``, for a
            ``signed char[:, ::1]``. With several agents it is ``[agent, action, world]``, for a
            ``signed char[:, :, ::1]``.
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
        """Return an array that holds the time limit in force, for a kernel whose equations use it.

        The user may replace the kernel's ``max_episode_steps``, so the engine fills it in only after ``__init__``.

        Returns
        -------
        ndarray
            One value, for a ``long long[::1]``. It is the tick at which an episode is truncated, or 0 for no limit.
        """
        layout_of(self).reads_limit = True
        return layout_of(self).step_limit

    def truncations(self):
        """Declare flags with which ``step`` can truncate an episode before its time limit.

        They are the state field ``truncated``, which the engine sets to zero before ``reset``.

        Returns
        -------
        ndarray
            Indexed ``[world]``, for an ``int[::1]``. Any value but zero truncates the episode.
        """
        return layout_of(self).add_truncations()

    def departures(self):
        """Declare flags with which ``step`` can end one agent's episode while the others play on.

        They are zero before each step. An agent that leaves gets that step's reward and none after it, and the world
        terminates when all its agents have left. The kernel still receives actions for such an agent. Snapshots
        record who has left.

        Returns
        -------
        ndarray
            Indexed ``[agent, world]``, for a ``short[:, ::1]``. Any value but zero makes that agent leave.
        """
        return layout_of(self).departures()

    def turns(self):
        """Declare that the agents take turns, and return the array that says whose move it is.

        It is the state field ``to_play``, which environments report as ``info["to_play"]``. ``reset`` and ``step``
        write the next mover's number to it, so any order of play is possible. The kernel must have a dict of action
        spaces.

        One step is one move, and a time limit counts moves. Only the mover's action is checked and reaches the
        kernel. The other agents' actions are replaced by placeholders, and ``operant check`` reports a ``step`` that
        depends on them. Every agent observes after every move, and any agent may be rewarded or leave on any move.
        docs/guides/multi-agent.md has an example.

        Returns
        -------
        ndarray
            Indexed ``[world]``, for an ``int[::1]``. Each value is an agent's place in the dict of action spaces.
        """
        return layout_of(self).add_turns()

    def observes(self, *entries, agent=None, low=None, high=None, shape=None, dtype=np.float32):
        """Say which fields make up the observation.

        Without this call, the observation is every state field, flattened and joined as float32. The entries decide
        the observation space:

        | Call | Space |
        |---|---|
        | ``observes("x", "v")`` | One ``Box``, with the fields flattened and joined |
        | ``observes({"image": "view", "direction": "heading"})`` | A ``Dict`` |
        | ``observes(("hand", "dealer"))`` | A ``Tuple`` |
        | ``observes(ObsLeaf("cell"))`` | The field's own space: ``Discrete``, if it is a bounded integer |

        Dicts and tuples may be nested. A dict's keys are strings, and are sorted as Gymnasium sorts them. Each leaf
        is a field's name, an ``ObsEntry`` or an ``ObsLeaf``, and ``ObsLeaf`` says which space it gets. Policies obey
        a mask that is observed under the key ``action_mask``.

        A batch of nested observations is a dict or a tuple of arrays, as in Gymnasium, and so are
        ``info["final_obs"]`` and the ``out`` argument of ``step``. ``AgentRows``, ``operant.puffer_env`` and
        ``operant.collect`` need one row for each agent, so they pack the leaves as they do an emulated environment's.
        ``unpack``, on the first two or on the policy, gives views of the leaves.

        Parameters
        ----------
        *entries : str or ObsEntry, or one dict, tuple or ObsLeaf
            The fields to observe. They may be of any kind, and may be declared after this call.
        agent : str, optional
            The one agent that observes these entries. By default all agents do.
        low, high : number or array, optional
            The bounds of the ``Box``, in place of the fields' own.
        shape : tuple of int, optional
            The shape of the ``Box``, which is flat by default.
        dtype : dtype
            The dtype of the ``Box``: float32, float64, or an integer type that can hold the fields' values. This and
            the three arguments before it are only for the first form of the call. In the others, give them to an
            ``ObsLeaf``.

        Examples
        --------
        >>> import operant
        >>> from operant.classic.cartpole import CartPole
        >>> class Split(CartPole):
        ...     def __init__(self, num_worlds):
        ...         super().__init__(num_worlds)
        ...         self.observes({"cart": operant.ObsLeaf("x", "v"), "pole": ("theta", "omega")})
        >>> obs, info = operant.make(Split, num_envs=8).reset()
        >>> obs["cart"].shape, obs["pole"][0].shape
        ((8, 2), (8,))
        """
        layout_of(self).set_observation(declare_tree(entries, low, high, shape, dtype), agent)

    def global_state(self, *entries):
        """Say which fields make up the global state, which a centralized critic sees.

        It is what ``state()`` returns on ``operant.make_multi``, ``operant.parallel_env`` and ``operant.aec_env``,
        and it is computed only when it is asked for. Without this call it is every state field, flattened and joined
        as float32. If a game calls this, ``operant.train`` uses a centralized critic for it.

        Parameters
        ----------
        *entries : str or ObsEntry, or one dict, tuple or ObsLeaf
            As in ``observes``, except that a ``by_agent`` field gives the rows of all agents.
        """
        layout_of(self).set_global_state(declare_tree(entries))

    def expose(self, /, *names, **attributes):
        """Give the kernel's environments more attributes.

        Each field, and each argument of ``__init__``, is already an attribute, such as ``env.unwrapped.gravity``.

        Parameters
        ----------
        *names : str
            Python attributes, properties or methods of the kernel, as in ``expose("maze")``. They are read-only.
        **attributes : str, tuple of str or Attribute
            Each keyword is a new attribute. A string makes it another name for a field, as in ``mass="m"``, where
            ``"tick"`` stands for the steps since the reset. A tuple joins scalar fields in one array, as in
            ``position=("x", "y")``. An ``operant.engine.Attribute`` computes it from the fields.
        """
        layout_of(self).add_exposed(names, attributes)

    def report_obs_mask(self):
        """Have environments report which values of the observation are valid, as ``info["obs_mask"]``.

        A value is invalid if its ``ObsEntry`` has a region that reaches beyond the grid. The engine writes the mask
        as uint8, with the observation's leaves flattened and joined in the order of the space. All agents must
        observe equally many values.
        """
        layout_of(self).reports_mask = True

    def view(self, name):
        """Return a writable NumPy view of a field, for callbacks and ``render``.

        A write through it takes effect when the callback returns, or at the engine's next call if it was made outside
        a callback. The engine checks it then, and raises ``ArgumentError`` for a value outside the field's bounds, or
        for a parameter or an action that is not valid. In a callback, that undoes the whole call. Outside one, it
        undoes the writes to bounded state and to parameters.

        Do not keep a view of such a field. While one is alive, every call compares the field with a copy, which is
        slow.

        The arrays that the declarations return are the same memory, but the engine trusts writes to them as it trusts
        the hooks. So a kernel without callbacks must change a parameter through ``view`` or ``set_params``, and never
        through its declared array.

        Parameters
        ----------
        name : str
            A field's name, or ``"reward"``, ``"terminated"`` or ``"action"``.

        Returns
        -------
        ndarray
            The live values, with shape ``(num_worlds, *shape)``. The world always comes first here. With several
            agents, the rewards and actions have the agent as their second axis.
        """
        return layout_of(self).view(name)

    def ticks(self):
        """Return a new int64 array with each world's tick, which is the number of steps in its episode so far."""
        starts = layout_of(self).kernel_starts.view
        return np.subtract(self._tiles.clock, starts, dtype=np.int64)

    def fail_with(self, Py_ssize_t i, cause):
        """Report from Python that a world has failed, so that the caller gets a ``StepError``.

        Called from ``before_step`` or ``after_step``, it leaves that world as it was before the step, and the other
        worlds move on. Compiled hooks call ``self.fail`` instead.

        Parameters
        ----------
        i : int
            The world.
        cause : BaseException
            The reason, which becomes the cause of the ``StepError``. An interrupt, such as ``KeyboardInterrupt`` or
            ``SystemExit``, undoes the whole call and is raised as it is.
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
        """Return whether ``fail_with`` was given an interrupt in this call, so that further work would be discarded."""
        return layout_of(self).interrupt is not None

    # The Python hooks. The engine calls only those that are overridden.

    def before_step(self, live):
        """Override this to run Python after the actions are checked, and before the ``step`` hook.

        Parameters
        ----------
        live : bool array, shape (num_worlds,)
            The worlds that will be stepped. The array is yours to keep. Changes to the state of any other world are
            discarded.
        """
        return pass_on(self, "before_step", live)

    def after_step(self, live):
        """Override this to run Python after the ``step`` hook, and before time limits, statistics and automatic resets.

        Parameters
        ----------
        live : bool array, shape (num_worlds,)
            The worlds that were stepped. The array is yours to keep. Changes to the state of any other world are
            discarded.

        Examples
        --------
        Penalize the cart for leaving the centre:

        >>> import operant
        >>> from operant.classic.cartpole import CartPole
        >>> class Centred(CartPole):
        ...     def after_step(self, live):
        ...         self.view("reward")[:] -= abs(self.view("x"))
        >>> envs = operant.make(Centred, num_envs=4, seed=0)
        >>> obs, info = envs.reset()
        >>> obs, reward, terminated, truncated, info = envs.step([0, 1, 0, 1])
        >>> bool((reward < 1).all())
        True
        """
        return pass_on(self, "after_step", live)

    def after_reset(self, restarted):
        """Override this to run Python after any worlds have been reset, and before they are observed.

        It may write parameters, and the derived fields then follow. The ``reset`` hook has already run, so that hook
        saw the last episode's values. Compute new values from the world's own state, as below, so that a seed or a
        snapshot repeats the run. To draw them from ranges, ``operant.wrappers.Randomize`` is simpler and faster.

        Parameters
        ----------
        restarted : bool array, shape (num_worlds,)
            The worlds that were reset. The array is yours to keep.

        Examples
        --------
        >>> import operant
        >>> from operant.classic.cartpole import CartPole
        >>> class Varied(CartPole):
        ...     def after_reset(self, restarted):
        ...         self.view("half_length")[restarted] = 0.5 + 4 * self.view("x")[restarted]
        >>> envs = operant.make(Varied, num_envs=1024, seed=0)
        >>> obs, info = envs.reset()
        >>> bool(envs.engine.field("half_length").std() > 0.1)
        True
        """
        return pass_on(self, "after_reset", restarted)

    def check_params(self, **params):
        """Override this to raise ``ValueError`` for parameters that do not fit together.

        It is called when the batch is built, and for every later change to a parameter. If it raises an exception,
        the change is refused.

        Parameters
        ----------
        **params : array, shape (num_worlds, ...)
            Every parameter by name, with the values that it would have. The arrays are read-only.
        """

    def render(self, i):
        """Override this to draw one world. ``operant.Canvas`` draws shapes and text in the world's own units.

        Parameters
        ----------
        i : int
            The world. Read its values as ``self.view(name)[i]``.

        Returns
        -------
        ndarray
            An RGB picture, as uint8 with shape (height, width, 3).
        """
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
