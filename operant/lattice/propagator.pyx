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
    """Computes some fields of the new tick. A subclass overrides the hooks of ``propagator.pxd``.

    A field is given by name or id, and must be scalar unless its entry says otherwise.

    Parameters
    ----------
    reads : list of field, or of (field, components)
        The new values if an earlier propagator writes the field, otherwise the old.
        For any number of components, give ``None``.
    reads_previous : the same
        The old values.
    writes : list of field, (field, mode) or (field, mode, components)
        In mode ``"Full"``, the default, a ``PerTick`` field starts as zero; unless the propagator also reads
        the field, this tick's commands are then applied to it. In mode ``"Incremental"``, which costs less, it
        starts from its old values.
    random : bool
        It draws from ``tick.key``.
    can_fail : bool
        ``False`` promises that it never sets ``tick.failure``, which saves the work of being ready to undo a tick.
    calls_python : bool
        It takes the GIL or has side effects. Its worlds then step on one thread.
    settings : dict, optional
        What it is compared and shown by, in place of the constructor's arguments. They become attributes.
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
        """What errors and metrics call it."""
        return type(self).__name__

    @property
    def settings(self):
        return copied(self._settings)

    def max_dt(self, space):
        """The longest stable time step on this space. Raise ``ValueError`` if it does not fit the space at all."""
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
