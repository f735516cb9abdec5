"""The named parts of one agent's observations or actions. A spec calls such a name a role."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant._utils.spaces import ARRAY_SPACES, space_tree
from operant._utils.trees import KeyPath, paths
from operant._utils.validation import unknown
from operant.evaluation.spec import AdapterResolutionError


@picklable
@dataclass(frozen=True)
class SpaceSlice:
    """A leaf of a space, or some of its values."""

    path: KeyPath
    space: Space[Any]
    cells: NDArray[np.intp] | None = None  # positions in the flattened leaf, laid out as the part is

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.space, ARRAY_SPACES)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.space.shape or ()) if self.cells is None else self.cells.shape

    @property
    def is_image(self) -> bool:
        return self.is_numeric and (len(self.shape) == 2 or (len(self.shape) == 3 and self.shape[2] in (1, 3, 4)))

    def positions(self) -> NDArray[np.intp]:
        return np.arange(math.prod(self.shape)).reshape(self.shape) if self.cells is None else self.cells

    def _leaf(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value

    def of_row(self, value: Any) -> Any:
        leaf = self._leaf(value)
        return leaf if self.cells is None else np.ravel(leaf)[self.cells]

    def of_batch(self, batch: Any) -> NDArray[Any]:
        leaf = self._leaf(batch)
        return leaf if self.cells is None else leaf.reshape(len(leaf), -1).take(self.cells, axis=1)


@picklable
class NamedSlices(dict[str, SpaceSlice]):
    """Slices by role. Each leaf of a nested space has its keys, joined by ``/``, for a role."""

    def __init__(
        self, what: str, space: Space[Any], fields: Mapping[str, NDArray[np.intp]], tags: Mapping[str, object]
    ) -> None:
        self.what, self.tree = what, space_tree(space)
        super().__init__({"/".join(map(str, path)) or what: SpaceSlice(path, leaf) for path, leaf in paths(self.tree)})
        self.update({name: SpaceSlice((), space, cells) for name, cells in fields.items()})
        self.update({role: self._from_tag(role, place) for role, place in tags.items()})

    def _from_tag(self, role: str, place: object) -> SpaceSlice:
        keys: KeyPath = place if isinstance(place, tuple) else (place,)
        branch, depth = self.tree, 0
        try:
            while isinstance(branch, dict | tuple):
                branch, depth = branch[keys[depth]], depth + 1
            part = SpaceSlice(keys[:depth], branch)
            if depth == len(keys):
                return part
            return SpaceSlice(part.path, branch, np.asarray(part.positions()[keys[depth:]]))
        except (LookupError, TypeError) as cause:
            raise AdapterResolutionError(
                f"the environment's tag {role!r} is {place!r}, which is not the place of an array in its {self.what}"
            ) from cause

    def __missing__(self, role: str) -> SpaceSlice:
        raise AdapterResolutionError(unknown(f"{self.what} role", role, self))


@picklable
class RoleReader:
    """Supplies the ``read`` of a run's context and step events, which may outlive the environment."""

    def __init__(self, agents: tuple[str, ...], slices: list[NamedSlices]) -> None:
        self.agents, self.slices = agents, slices

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release pickled the whole batch of worlds here, with the slices as ``seen``.
        self.agents, self.slices = state["agents"], state.get("slices") or state["seen"]

    def read(self, observation: Any, role: str, agent: str | None = None) -> Any:
        choices = self.agents or (None,)
        if agent not in choices:
            raise ValueError(f"agent must be one of {list(choices)}, but is {agent!r:.80}")
        if agent is None:
            return self.slices[0][role].of_row(observation)
        return self.slices[self.agents.index(agent)][role].of_row(observation[agent])
