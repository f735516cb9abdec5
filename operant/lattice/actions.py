"""What an agent can do besides moving: change the field on its cell, and carry things about."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from operant._utils.validation import Constraint, Instance, OrNone, check_fields
from operant.engine import ConfigError
from operant.lattice._arguments import FIELD_KEY, NUMBER, POSITIVE, FieldKey, as_point, as_tuple

MAX_ACTIONS = 1024
MAX_EFFECTS = 64  # in one action, and in `every_step`

_OPTIONAL_FIELD = OrNone(FIELD_KEY)
_SHARED_CONSTRAINTS: dict[str, Constraint[Any]] = {
    "field": FIELD_KEY,
    "reward": NUMBER,
    "on": _OPTIONAL_FIELD,
    "carrying": _OPTIONAL_FIELD,
    "not_carrying": _OPTIONAL_FIELD,
}


@dataclass(frozen=True)
class Effect:
    """The arguments that ``Eat``, ``Deposit``, ``PickUp`` and ``Drop`` share."""

    field: FieldKey
    _: KW_ONLY
    reward: float = 0.0
    on: FieldKey | None = None
    carrying: FieldKey | None = None
    not_carrying: FieldKey | None = None

    _CONSTRAINTS: ClassVar[dict[str, Constraint[Any]]] = {"amount": POSITIVE}

    def __post_init__(self) -> None:
        check_fields(self, _SHARED_CONSTRAINTS | self._CONSTRAINTS, ConfigError, prefix=f"{type(self).__name__}'s ")


@dataclass(frozen=True)
class Eat(Effect):
    """Takes from a field on the agent's cell, which it never leaves below zero. What it takes is gone.

    Parameters
    ----------
    field : str or int
    amount : float
        The most that it takes.
    reward : float
        For each unit taken.
    on : str or int, optional
        It acts only on a cell where this field is not zero.
    carrying, not_carrying : str or int, optional
        It acts only while the agent carries some of this field, or none.
    """

    amount: float = 1.0


@dataclass(frozen=True)
class Deposit(Effect):
    """Adds ``amount`` to a field on the agent's cell, from a supply without end. The other arguments are ``Eat``'s."""

    amount: float = 1.0


@dataclass(frozen=True)
class PickUp(Effect):
    """As ``Eat``, but the agent carries what it takes: at most ``capacity`` of this field, by default ``amount``."""

    amount: float = 1.0
    _: KW_ONLY
    capacity: float | None = None

    _CONSTRAINTS: ClassVar[dict[str, Constraint[Any]]] = {"amount": POSITIVE, "capacity": OrNone(POSITIVE)}


@dataclass(frozen=True)
class Drop(Effect):
    """Gives up ``amount`` of what the agent has picked up from a field, by default all.

    That is added to the field ``into`` on its cell, or without one is gone. The other arguments are ``Eat``'s.
    """

    amount: float | None = None
    _: KW_ONLY
    into: FieldKey | None = None

    _CONSTRAINTS: ClassVar[dict[str, Constraint[Any]]] = {"amount": OrNone(POSITIVE), "into": _OPTIONAL_FIELD}


@dataclass(frozen=True)
class Move:
    """In an action that also has effects, the offset by which the agent moves before them."""

    offset: Any

    def __post_init__(self) -> None:
        vars(self)["offset"] = as_point(self.offset, "Move's offset")


_EFFECTS = Eat, Deposit, PickUp, Drop


def _as_parts(value: Any, name: str, kinds: tuple[type, ...]) -> tuple[Any, ...]:
    """One object of these kinds, or a list of them."""
    kind = Instance(*kinds)
    if not isinstance(value, list | tuple):
        return (kind.check(value, name, ConfigError),)
    if len(value) > MAX_EFFECTS:
        raise ConfigError(f"{name} may have {MAX_EFFECTS} effects, but has {len(value):,}")
    return tuple(kind.check(part, f"{name}[{k}]", ConfigError) for k, part in enumerate(value))


def as_effects(value: Any, name: str) -> tuple[Effect, ...]:
    return _as_parts(value, name, _EFFECTS)


def as_actions(values: Any) -> tuple[tuple[Effect | Move, ...], ...]:
    """Each action as a tuple of its parts."""
    given = as_tuple(values, "actions")
    if len(given) > MAX_ACTIONS:
        raise ConfigError(f"actions may have {MAX_ACTIONS:,} entries, but has {len(given):,}")
    actions = tuple(_as_parts(action, f"actions[{k}]", (*_EFFECTS, Move)) for k, action in enumerate(given))
    for k, action in enumerate(actions):
        if any(isinstance(part, Move) for part in action[1:]):
            raise ConfigError(f"an action may have one Move, which comes first, but actions[{k}] is {action!r:.300}")
    return actions
