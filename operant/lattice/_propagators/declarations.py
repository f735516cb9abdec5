"""How a propagator says which fields it reads and writes, and what its settings are."""

from __future__ import annotations

from typing import Any, NamedTuple

from operant._utils.modules import picklable
from operant._utils.validation import Choice, Constraint, ErrorType, Integer, OrNone, must_be
from operant.engine import ConfigError
from operant.lattice._arguments import FIELD_KEY, FIELD_KEYS, NON_NEGATIVE, NUMBER, FieldKey, as_pairs, as_tuple
from operant.lattice.fields import MAX_COMPONENTS

_COMPONENTS = OrNone(Integer(1, MAX_COMPONENTS))
_RANK = Integer(0, 2**31 - 1)
_WRITE_MODE = Choice(("Full", "Incremental"), ignore="_")


@picklable
class Use(NamedTuple):
    """One entry of a propagator's ``reads``, ``reads_previous`` or ``writes``."""

    field: FieldKey
    components: int | None = 1  # None for any number
    mode: str | None = None  # of a write


def declared_uses(entries: Any, name: str) -> tuple[Use, ...]:
    """The list called ``name``, checked and with the defaults filled in."""
    defaults: dict[str, Any] = {"mode": "Full", "components": 1} if name == "writes" else {"components": 1}
    uses = []
    for k, entry in enumerate(as_tuple(entries, name)):
        if not (isinstance(entry, tuple | list) and 1 <= len(entry) <= 1 + len(defaults)):
            entry = [entry]
        given = defaults | dict(zip(defaults, entry[1:], strict=False))
        components = _COMPONENTS.check(given["components"], f"the components of {name}[{k}]", ConfigError)
        mode = _WRITE_MODE.check(given["mode"], "write mode", ConfigError) if "mode" in given else None
        uses.append(Use(FIELD_KEY.check(entry[0], f"{name}[{k}]", ConfigError), components, mode))
    return tuple(uses)


class _Sources(Constraint[tuple[tuple[int, float], ...]]):
    def check(
        self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None
    ) -> tuple[tuple[int, float], ...]:
        return tuple(
            (
                _RANK.check(rank, f"the rank of {name}[{k}]", error),
                NUMBER.check(held, f"the value of {name}[{k}]", error),
            )
            for k, (rank, held) in enumerate(as_pairs(value, name, "(rank, value)"))
        )


class _Emissions(Constraint[tuple[tuple[FieldKey, float], ...]]):
    def check(
        self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None
    ) -> tuple[tuple[FieldKey, float], ...]:
        pairs = as_pairs(value, name, "(field, rate)")
        fields = FIELD_KEYS.check([field for field, _ in pairs], name, error)
        rates = [NON_NEGATIVE.check(rate, f"the rate of {field!r} in {name}", error) for field, rate in pairs]
        return tuple(zip(fields, rates, strict=True))


class _NumberOrRange(Constraint[float | tuple[float, float]]):
    def check(
        self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None
    ) -> float | tuple[float, float]:
        if not isinstance(value, list | tuple):
            return NUMBER.check(value, name, error)
        if len(value) == 2:
            low, high = (NUMBER.check(end, f"each end of {name}", error) for end in value)
            if low <= high:
                return low, high
        raise error(must_be(name, "a number, or a range (low, high) with low at most high", value))


SOURCES = _Sources()
EMISSIONS = _Emissions()
NUMBER_OR_RANGE = _NumberOrRange()


def checked_settings(**settings: tuple[Any, Constraint[Any]]) -> dict[str, Any]:
    """The plain form of each value, given with its constraint."""
    return {name: constraint.check(value, name, ConfigError) for name, (value, constraint) in settings.items()}
