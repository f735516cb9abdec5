"""What a kernel passes to ``expose``, for an attribute that is more than another name for its fields."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol


class World(Protocol):
    """One world's fields by name. ``"tick"`` is its steps since the reset, unless a field has that name."""

    def __getitem__(self, name: str) -> Any: ...
    def __setitem__(self, name: str, value: Any) -> None: ...


@dataclass(frozen=True)
class Attribute:
    """An attribute of a kernel's environments that is computed from one world's fields.

    Parameters
    ----------
    get : function
        ``get(world)`` gives the value, where ``world[name]`` is a field of that world.
    set : function, optional
        ``set(world, value)`` returns a dict with the new value of each field that changes. Without it, only the
        present value may be assigned.
    """

    get: Callable[[World], object]
    set: Callable[[World, Any], Mapping[str, object]] | None = None

    def __post_init__(self) -> None:
        if not callable(self.get) or not (self.set is None or callable(self.set)):
            raise TypeError(f"an Attribute's get and set must be functions, but are {self.get!r} and {self.set!r}")

    @classmethod
    def constant(cls, value: object) -> Attribute:
        """A value that the kernel has built in."""
        return cls(lambda world: value)

    @staticmethod
    def argument(value: object) -> Argument:
        """The ``value`` of the constructor's argument of this name. Assigning another builds the kernel again."""
        return Argument(value)


@dataclass(frozen=True)
class Argument:
    value: object


@dataclass(frozen=True)
class OfKernel:
    """The kernel's Python attribute of the same name."""


Exposed = str | tuple[str, ...] | Attribute | Argument | OfKernel
