"""The named parts of one agent's observations or actions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from operant.engine.errors import unknown
from operant.evaluation._trees import ARRAY_SPACES, Path, paths, space_tree
from operant.evaluation.spec import AdapterResolutionError


@dataclass(frozen=True)
class Part:
    """A leaf of a space, or some of its values."""

    path: Path
    space: Space[Any]
    cells: np.ndarray[Any, Any] | None = None  # positions in the flattened leaf, laid out as the part is

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.space, ARRAY_SPACES)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.space.shape or ()) if self.cells is None else self.cells.shape

    @property
    def is_image(self) -> bool:
        return self.is_numeric and (len(self.shape) == 2 or (len(self.shape) == 3 and self.shape[2] in (1, 3, 4)))

    def positions(self) -> np.ndarray[Any, Any]:
        return np.arange(math.prod(self.shape)).reshape(self.shape) if self.cells is None else self.cells

    def of(self, value: Any, batched: bool) -> Any:
        for key in self.path:
            value = value[key]
        if self.cells is None:
            return value
        return value.reshape(len(value), -1).take(self.cells, axis=1) if batched else np.ravel(value)[self.cells]


class Roles(dict[str, Part]):
    """Parts by role. Each leaf of a nested space has its keys, joined by ``/``, for a role."""

    def __init__(self, what: str, space: Space[Any], fields: Mapping[str, Any], tags: Mapping[str, Any]) -> None:
        self.what, self.tree = what, space_tree(space)
        super().__init__({"/".join(map(str, path)) or what: Part(path, leaf) for path, leaf in paths(self.tree)})
        self.update({name: Part((), space, cells) for name, cells in fields.items()})
        self.update({role: self._tagged(role, place) for role, place in tags.items()})

    def _tagged(self, role: str, place: Any) -> Part:
        keys = place if isinstance(place, tuple) else (place,)
        branch, depth = self.tree, 0
        try:
            while isinstance(branch, dict | tuple):
                branch, depth = branch[keys[depth]], depth + 1
            part = Part(keys[:depth], branch)
            return part if depth == len(keys) else Part(part.path, branch, np.asarray(part.positions()[keys[depth:]]))
        except (LookupError, TypeError) as cause:
            raise AdapterResolutionError(
                f"the environment's tag {role!r} is {place!r}, which leads to no array of its {self.what}"
            ) from cause

    def __missing__(self, role: str) -> Part:
        raise AdapterResolutionError(unknown(f"{self.what} role", role, self))
