"""Which fields each propagator reads and writes, and whether that fits the fields declared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from operant.engine import ConfigError
from operant.engine.arguments import whole_number
from operant.engine.errors import unknown
from operant.lattice._checks import FieldKey, choice, field_key, listed
from operant.lattice.fields import MOST_COMPONENTS, Field

if TYPE_CHECKING:
    from operant.lattice.propagator import Propagator

MOST_FIELDS = 4096


class Use(NamedTuple):
    field: FieldKey
    components: int | None = 1  # None for any number
    mode: str | None = None  # of a write


class Wiring(NamedTuple):
    """One propagator's fields, by id."""

    reads: list[int]
    reads_previous: list[int]
    writes: list[int]


def declared_uses(entries: Any, name: str) -> tuple[Use, ...]:
    """A propagator's ``reads``, ``reads_previous`` or ``writes``, with the defaults filled in."""
    defaults: list[Any] = ["Full", 1] if name == "writes" else [1]
    uses = []
    for k, entry in enumerate(listed(entries, name)):
        field, *rest = entry if isinstance(entry, tuple | list) and 0 < len(entry) <= 1 + len(defaults) else [entry]
        *mode, components = *rest, *defaults[len(rest) :]
        if components is not None:
            components = whole_number(components, f"the components of {name}[{k}]", 1, MOST_COMPONENTS, ConfigError)
        modes = [choice(given, "write mode", ("Full", "Incremental")) for given in mode]
        uses.append(Use(field_key(field, f"{name}[{k}]"), components, *modes))
    return tuple(uses)


def field_id(fields: Sequence[Field], key: FieldKey, user: str, components: int | None = None) -> int:
    names = [field.name for field in fields]
    if not (key in names if isinstance(key, str) else 0 <= key < len(names)):
        raise ConfigError(f"{user} uses an {unknown('field', key, names)}")
    number = names.index(key) if isinstance(key, str) else key
    if components not in (None, fields[number].components):
        raise ConfigError(
            f"{user} needs {names[number]!r} to have components={components}, but it has {fields[number].components}"
        )
    return number


def wire(fields: Sequence[Field], propagators: Sequence[Propagator]) -> list[Wiring]:
    writers: dict[int, str] = {}
    wirings = []
    for k, propagator in enumerate(propagators):
        if propagator.writes is None:
            raise TypeError(f"{type(propagator).__name__}.__init__ must call super().__init__(writes=...)")
        user = f"propagators[{k}] ({propagator.name})"
        lists = propagator.reads, propagator.reads_previous, propagator.writes
        wirings.append(Wiring(*([field_id(fields, use.field, user, use.components) for use in uses] for uses in lists)))
        for number in wirings[-1].writes:
            name = fields[number].name
            if fields[number].mutability == "Static":
                raise ConfigError(f"{user} writes {name!r}, which is Static")
            if number in writers:
                raise ConfigError(f"a field has one writer, but {name!r} is written by {writers[number]} and by {user}")
            writers[number] = user
    return wirings
