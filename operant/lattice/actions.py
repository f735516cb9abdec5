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
    """An effect that takes from a field on the agent's cell. What it takes is gone.

    Parameters
    ----------
    field : str or int
        The field to take from.
    amount : float
        How much to take. If the cell holds less, it takes what is there.
    reward : float
        Paid for each unit taken.
    on : str or int, optional
        Act only on a cell where this field is not zero.
    carrying, not_carrying : str or int, optional
        Act only while the agent carries some of this field, or none of it.
    """

    amount: float = 1.0


@dataclass(frozen=True)
class Deposit(Effect):
    """An effect that adds to a field on the agent's cell, from an unlimited supply.

    A propagator may write the same field, as when a pheromone diffuses. If the field is some agent's ``walls``, a
    deposit builds a wall.

    Parameters
    ----------
    field : str or int
        The field to add to.
    amount : float
        How much to add.
    reward : float
        Paid for each unit added.
    on, carrying, not_carrying : str or int, optional
        Conditions, as in ``operant.lattice.Eat``.
    """

    amount: float = 1.0


@dataclass(frozen=True)
class PickUp(Effect):
    """An effect that takes from a field on the agent's cell, and adds what it takes to the agent's load.

    Parameters
    ----------
    field : str or int
        The field to take from. It also names the load.
    amount : float
        How much to take, if the cell has that much and the agent has room for it.
    capacity : float, optional
        The most that the agent can carry of this field. By default ``amount``.
    reward : float
        Paid for each unit taken.
    on, carrying, not_carrying : str or int, optional
        Conditions, as in ``operant.lattice.Eat``.
    """

    amount: float = 1.0
    _: KW_ONLY
    capacity: float | None = None

    _CONSTRAINTS: ClassVar[dict[str, Constraint[Any]]] = {"amount": POSITIVE, "capacity": OrNone(POSITIVE)}


@dataclass(frozen=True)
class Drop(Effect):
    """An effect that gives up what the agent has picked up.

    Parameters
    ----------
    field : str or int
        The field that the load came from. The agent must have a ``PickUp`` of it.
    amount : float, optional
        The most to give up. By default the whole load.
    into : str or int, optional
        The field that receives it, on the agent's cell. By default it is gone, as when food is delivered to a nest.
    reward : float
        Paid for each unit given up.
    on, carrying, not_carrying : str or int, optional
        Conditions, as in ``operant.lattice.Eat``.
    """

    amount: float | None = None
    _: KW_ONLY
    into: FieldKey | None = None

    _CONSTRAINTS: ClassVar[dict[str, Constraint[Any]]] = {"amount": OrNone(POSITIVE), "into": _OPTIONAL_FIELD}


@dataclass(frozen=True)
class Move:
    """Makes an action move the agent before its effects, as in ``[Move((0, 1)), Deposit("trail")]``.

    Parameters
    ----------
    offset : tuple of int
        The change in each coordinate.
    """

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
