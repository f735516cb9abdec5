"""The base class of everything that changes fields in a tick."""

import pkgutil
from collections.abc import Iterator

import numpy as np

from operant._utils.copying import deep_copy
from operant._utils.validation import check_nesting
from operant.engine import ConfigError
from operant.engine.errors import refuse_too_large
from operant.lattice._propagators.declarations import declared_uses


def _refuse_iterator(value):
    if isinstance(value, Iterator):
        raise ConfigError(f"a propagator keeps its arguments, so pass a list in place of {value!r:.80}")
    return value


cdef checked(arguments):
    """The arguments, if they are safe to walk. Their lists can be edited, so each walk checks them again."""
    check_nesting(arguments, "each argument of a propagator", ConfigError)
    return arguments


cdef copied(arguments):
    """The arguments, safe from later changes to their lists and arrays."""
    with refuse_too_large("a copy of this propagator's arguments"):
        return deep_copy(checked(arguments), _refuse_iterator)


cdef comparable(value):
    if isinstance(value, (list, tuple)):
        return tuple([comparable(item) for item in value])
    if isinstance(value, dict):
        return tuple([(key, comparable(item)) for key, item in value.items()])
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return repr(value) if value is None or isinstance(value, (int, float, str)) else id(value)


def _rebuild(cls, args, kwargs):
    """Pickles name this function. ``cls`` is a class, or "package:name"."""
    if isinstance(cls, str):
        cls = pkgutil.resolve_name(cls)
    return cls(*args, **kwargs)


cdef class Propagator:
    """The base class of propagators, which compute the new values of some fields in each tick.

    To write one in Cython, subclass it, declare its fields by calling this constructor, and override the hooks of
    ``operant.lattice.propagator``. docs/environments/lattice/index.md has an example. The hooks get the fields' arrays
    in the order of these lists.

    Each batch builds its own copy of a propagator from the subclass's constructor arguments. Those may be nested up to
    100 deep, and may not be iterators.

    Parameters
    ----------
    reads : list
        Fields whose latest values it needs: the new ones if an earlier propagator writes the field, and otherwise the
        old. An entry is the name or id of a scalar field, or ``(field, components)``, where ``None`` allows any number
        of components.
    reads_previous : list
        Fields whose old values it needs, from the start of the tick. The entries are as in ``reads``.
    writes : list
        Fields that it fills. An entry is a field, ``(field, mode)`` or ``(field, mode, components)``. In the default
        mode, ``"Full"``, the array of a ``"PerTick"`` field starts as zeros. In the mode ``"Incremental"``, which is
        cheaper, it starts as the old values.
    random : bool
        Whether it draws random numbers from ``tick.key``.
    can_fail : bool
        Pass ``False`` to promise that it never sets ``tick.failure``. That saves copying the fields in case the tick
        must be undone.
    calls_python : bool
        Whether it takes the GIL or has side effects. If so, its worlds are stepped on one thread.
    settings : dict, optional
        Values by which it is compared and printed, in place of the constructor's arguments. They can also be read as
        attributes.

    Notes
    -----
    A command or an agent's marker may set a cell of a field that a propagator writes. That propagator then finds the
    value as follows:

    - If the field is ``"Sparse"`` or the mode is ``"Incremental"``, it is in the old values, and so in ``writes`` too.
    - If the field is ``"PerTick"``, the mode is ``"Full"`` and the propagator also reads the field, it is only in the
      old values. ``writes`` is all zeros, so adding to it counts nothing twice.
    - If the field is ``"PerTick"``, the mode is ``"Full"`` and the propagator does not read the field, it is in
      ``writes``, which is zero elsewhere.

    Other propagators find it in the old values. Whatever the writer then stores in that cell replaces it. In
    particular, a built-in propagator overwrites every cell of an output that is not also its input, such as a gradient.
    """

    def __cinit__(self, *args, **kwargs):
        self._arguments = copied(args), copied(kwargs)
        self._settings = {**dict(enumerate(self._arguments[0])), **dict(sorted(self._arguments[1].items()))}

    def __init__(self, *, reads=(), reads_previous=(), writes=(), random=False, can_fail=True, calls_python=False,
                 settings=None):
        if self.writes is not None:
            raise RuntimeError(f"{type(self).__name__}.__init__ has already run")
        uses = [declared_uses(entries, name) for name, entries in
                [("reads", reads), ("reads_previous", reads_previous), ("writes", writes)]]
        self.random, self.can_fail, self.calls_python = random, can_fail, calls_python
        if settings is not None:
            self._settings = checked(dict(settings))
        self.reads, self.reads_previous, self.writes = uses

    @property
    def name(self):
        """The name by which errors and metrics refer to it."""
        return type(self).__name__

    @property
    def settings(self):
        """A copy of the values by which it is compared, as a dict."""
        return copied(self._settings)

    def max_dt(self, space):
        """The longest time step that is stable on this space. By default there is no limit.

        Override it to make ``Lattice`` refuse a larger ``dt``. Raise ``ValueError`` if the propagator cannot work on
        the space at all.
        """
        return float("inf")

    def __getattr__(self, name):
        if name not in self._settings:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._settings[name]

    def __reduce__(self):
        cls = type(self)
        if cls.__module__.startswith("operant.lattice._"):  # so that no pickle names a private module
            cls = f"operant.lattice:{cls.__name__}"
        return _rebuild, (cls, *copied(self._arguments))

    def __eq__(self, other):
        if type(other) is not type(self):
            return NotImplemented
        return comparable(checked(self._settings)) == comparable(checked((<Propagator>other)._settings))

    def __hash__(self):
        return hash(comparable(checked(self._settings)))

    def __repr__(self):
        shown = [f"{key}={value!r}" if isinstance(key, str) else repr(value)
                 for key, value in checked(self._settings).items()]
        return f"{type(self).__name__}({', '.join(shown)})"

    cdef int prepare(self, Grid grid, double dt) except -1:
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        pass
