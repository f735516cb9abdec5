"""One side's vehicles."""

from __future__ import annotations

from dataclasses import FrozenInstanceError
from typing import Any, NoReturn

from operant._utils.modules import picklable
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.tree import Record


@picklable
class FleetState(Record):
    """One side's vehicles. It has only the attributes that the side's components give it.

    Attributes
    ----------
    rtn : (N, 6), or rt : (N, 4)
        Position (m) and velocity (m/s) relative to the lady.
    eci : (N, 6)
        Inertial position and velocity.
    propellant_mass : (N,)
        In kilograms.
    """

    rt: Array
    rtn: Array
    eci: Array
    propellant_mass: Array

    def __init__(self, **arrays: Any) -> None:
        if unexpected := arrays.keys() - FleetState.__annotations__.keys():
            raise TypeError(f"a fleet holds {', '.join(FleetState.__annotations__)}, but not {min(unexpected)!r}")
        vars(self).update(arrays)

    @property
    def relative(self) -> Array:
        """Whichever of ``rtn`` and ``rt`` it has."""
        return self.rt if "rt" in vars(self) else self.rtn

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise FrozenInstanceError(f"cannot assign to field {name!r}; use replace")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        return f"FleetState({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
