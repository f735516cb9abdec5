"""The command that sets one value."""

cimport cython

import numbers

import numpy as np

from operant._utils.modules import picklable
from operant.engine.arguments import is_integer, whole_number
from operant.engine.errors import ArgumentError

NEVER = 2**64 - 1

cdef word LAST = NEVER  # a missing id or sequence number sorts last


cdef inline long long integer(value, str name) except? -1:
    if type(value) is int and -2**31 <= value < 2**31:
        return value
    return whole_number(value, name, -2**63, 2**63 - 1)


@cython.final
@cython.no_gc
cdef class SetField:
    """A command that sets one value of a field, in a world that takes commands in place of actions.

    A step takes a list of these for each world. A command that cannot be applied never fails the step, and its
    ``Receipt`` gives the reason. If several commands set the same value, the last one to be applied wins.

    Parameters
    ----------
    field : str or int
        The field's name or id.
    coord : sequence of int
        The cell's coordinates, of which there may be up to 16. They are never wrapped or clamped.
    value : float
        The new value, which is stored as float32.
    component : int
        Which of a cell's values to set, if the field has several.
    expires_after_tick : int
        The last tick in which the command may be applied. By default it never expires.
    priority_class, source_id, source_seq : int
        Commands are applied in ascending order of these three, and then in the order given. A missing id or sequence
        number sorts last, and a sequence number counts only if there is an id.
    """

    def __cinit__(self, field, coord, value, component=0, *, expires_after_tick=NEVER, priority_class=0,
                  source_id=None, source_seq=None):
        if not isinstance(field, str) and not is_integer(field):
            raise ArgumentError(f"a field is given by name or id, but this is {field!r:.80}")
        self.field = str(field) if isinstance(field, str) else integer(field, "a field's id")
        if isinstance(coord, np.ndarray):
            coord = coord.tolist()
        if not isinstance(coord, (tuple, list)):
            coord = (coord,)
        for number in coord:
            if self.width == MAX_COORDINATES:
                raise ArgumentError(f"a cell has at most {MAX_COORDINATES} coordinates, but coord has {len(coord)}")
            self.coordinates[self.width] = integer(number, "each coordinate")
            self.width += 1
        if type(value) is not float and not isinstance(value, (numbers.Real, np.bool_)):
            raise ArgumentError(f"value must be a number, but is {value!r:.80}")
        try:
            self.value = value
        except OverflowError:
            raise ArgumentError("value must fit a float, but is a larger integer") from None
        self.component = integer(component, "component")
        self.expires_after_tick = self.source = self.sequence = LAST
        if expires_after_tick is not NEVER:
            self.expires_after_tick = whole_number(expires_after_tick, "expires_after_tick", 0, NEVER)
        if type(priority_class) is not int or priority_class:
            self.priority_class = whole_number(priority_class, "priority_class", -2**31, 2**31 - 1)
        if source_id is not None:
            self.source = whole_number(source_id, "source_id", 0, NEVER - 1)
        if source_seq is not None:
            self.sequence = whole_number(source_seq, "source_seq", 0, NEVER - 1)

    @property
    def coord(self):
        return tuple([self.coordinates[k] for k in range(self.width)])

    @property
    def source_id(self):
        return None if self.source == LAST else self.source

    @property
    def source_seq(self):
        return None if self.sequence == LAST else self.sequence

    def _options(self):
        defaults = dict(component=0, expires_after_tick=NEVER, priority_class=0, source_id=None, source_seq=None)
        return {name: getattr(self, name) for name, default in defaults.items() if getattr(self, name) != default}

    def __reduce__(self):
        return rebuild_set_field, (self.field, self.coord, self.value, self._options())

    def __eq__(self, other):
        return self.__reduce__() == other.__reduce__() if isinstance(other, SetField) else NotImplemented

    def __hash__(self):
        return hash((self.field, self.coord))

    def __repr__(self):
        options = "".join([f", {name}={value}" for name, value in self._options().items()])
        return f"SetField({self.field!r}, {self.coord}, {np.float32(self.value)!s}{options})"


@picklable
def rebuild_set_field(field, coord, value, options):
    return SetField(field, coord, value, **options)
