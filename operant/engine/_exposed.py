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
    """An attribute of a kernel's environments that is computed from one world's fields. Give it to ``Kernel.expose``.

    Parameters
    ----------
    get : callable
        ``get(world)`` returns the value. ``world[name]`` is a field of that world, and ``world["tick"]`` is the
        number of steps since its reset, unless a field has that name.
    set : callable, optional
        ``set(world, value)`` returns a dict with the new value of each field that changes. Without it, assigning any
        value but the present one is refused.

    Examples
    --------
    >>> import operant
    >>> from operant.classic.cartpole import CartPole
    >>> from operant.engine import Attribute
    >>> class Measured(CartPole):
    ...     def __init__(self, num_worlds):
    ...         super().__init__(num_worlds)
    ...         self.expose(x_cm=Attribute(lambda world: 100 * world["x"], lambda world, cm: {"x": cm / 100}))
    >>> envs = operant.make(Measured, num_envs=2)
    >>> obs, info = envs.reset()
    >>> envs.set_attr("x_cm", 50)
    >>> envs.engine.field("x")
    array([0.5, 0.5], dtype=float32)
    """

    get: Callable[[World], object]
    set: Callable[[World, Any], Mapping[str, object]] | None = None

    def __post_init__(self) -> None:
        if not callable(self.get) or not (self.set is None or callable(self.set)):
            raise TypeError(f"an Attribute's get and set must be functions, but are {self.get!r} and {self.set!r}")

    @classmethod
    def constant(cls, value: object) -> Attribute:
        """Return an attribute that always has this value, such as a number that is built into the kernel."""
        return cls(lambda world: value)

    @staticmethod
    def argument(value: object) -> Argument:
        """Return an attribute for the constructor's argument of the same name, whose present value is ``value``.

        Assigning another value to it builds the kernel again.
        """
        return Argument(value)


@dataclass(frozen=True)
class Argument:
    value: object


@dataclass(frozen=True)
class OfKernel:
    """The kernel's Python attribute of the same name."""


Exposed = str | tuple[str, ...] | Attribute | Argument | OfKernel
