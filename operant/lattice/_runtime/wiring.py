"""Which fields each propagator reads and writes, and whether that fits the fields declared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from operant._utils.validation import unknown
from operant.engine import ConfigError
from operant.lattice._arguments import FieldKey
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator


class Wiring(NamedTuple):
    """One propagator's fields, by id."""

    reads: list[int]
    reads_previous: list[int]
    writes: list[int]
    cleared: list[int]  # the writes that start as zero: those to PerTick fields in Full mode

    @property
    def cleared_unread(self) -> list[int]:
        """The cleared fields whose old values it does not read, so that commands must be applied to the new ones.

        A writer that does read its field has the commands there, and would otherwise count them twice.
        """
        return [field for field in self.cleared if field not in self.reads + self.reads_previous]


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
    """The propagators of a tick."""
    writers: dict[int, str] = {}
    wirings = []
    for k, propagator in enumerate(propagators):
        user, wiring = _wire_one(fields, propagator, f"propagators[{k}]")
        for number in wiring.writes:
            if fields[number].mutability == "Static":
                raise ConfigError(f"{user} writes {fields[number].name!r}, which is Static")
            _claim(writers, fields, number, user)
        wirings.append(wiring)
    return wirings


def wire_reset(fields: Sequence[Field], propagators: Sequence[Propagator]) -> list[Wiring]:
    """Those of ``on_reset``. Each runs alone, and may write any field."""
    wirings = []
    for k, propagator in enumerate(propagators):
        user, wiring = _wire_one(fields, propagator, f"on_reset[{k}]")
        writers: dict[int, str] = {}
        for number in wiring.writes:
            _claim(writers, fields, number, user)
        wirings.append(wiring)
    return wirings


def _claim(writers: dict[int, str], fields: Sequence[Field], number: int, user: str) -> None:
    if number in writers:
        name = fields[number].name
        raise ConfigError(f"a field has one writer, but {name!r} is written by {writers[number]} and by {user}")
    writers[number] = user


def _wire_one(fields: Sequence[Field], propagator: Propagator, place: str) -> tuple[str, Wiring]:
    """What messages call it, and its fields."""
    if propagator.writes is None:
        raise TypeError(f"{type(propagator).__name__}.__init__ must call super().__init__(writes=...)")
    user = f"{place} ({propagator.name})"
    reads, reads_previous, writes = (
        [field_id(fields, use.field, user, use.components) for use in uses]
        for uses in (propagator.reads, propagator.reads_previous, propagator.writes)
    )
    cleared = [
        number
        for number, use in zip(writes, propagator.writes, strict=True)
        if use.mode == "Full" and fields[number].mutability == "PerTick"
    ]
    return user, Wiring(reads, reads_previous, writes, cleared)
