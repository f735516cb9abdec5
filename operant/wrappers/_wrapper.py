"""What all wrappers share as descriptions."""

from __future__ import annotations

import abc
import copy
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import gymnasium

from operant._utils.fingerprint import fingerprint
from operant._utils.trees import KeyPath
from operant.engine import BatchedEngine, ConfigError, Kernel
from operant.engine.arguments import time_limit
from operant.engine.config import Blueprint
from operant.engine.internal import (
    Entry,
    EnvLike,
    Layout,
    Observation,
    ObservationTree,
    common_source,
    layout_of,
    look_up,
    same_value,
    whole_game,
)


@dataclass(frozen=True, eq=False, repr=False)
class Wrapper(abc.ABC):
    """A description that builds another's kernel, and adds to its layout."""

    env: EnvLike
    _entry: Entry = dataclasses.field(init=False)  # an id may not be registered where this is unpickled

    def __post_init__(self) -> None:
        if isinstance(self.env, gymnasium.Env | gymnasium.vector.VectorEnv | BatchedEngine):
            name = type(self).__name__
            raise ConfigError(
                f"{name} wraps an id, a Kernel class or a description before it is made, as in "
                f"operant.make({name}(env, ...)), but was given {self.env!r:.80}"
            )
        # Gymnasium never limits what is inside a wrapper, and an id should equal the class that it stands for.
        object.__setattr__(self, "_entry", replace(look_up(self.env), limited_by_gymnasium=False))

    def _settings(self) -> dict[str, Any]:
        """Its own arguments."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)[2:]}

    def _rules(self) -> object:
        """What a snapshot must share with it."""
        return self._settings()

    def _own_parameters(self) -> Sequence[str]:
        return ()

    @abc.abstractmethod
    def _wrap(self, kernel: Kernel, params: dict[str, Any]) -> None:
        """Add to the kernel's layout. ``params`` has those of its own parameters that were given."""

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        """Build the wrapped kernel for ``num_worlds`` worlds, as every ``Description`` does for the engine."""
        own = {name: params.pop(name) for name in self._own_parameters() if name in params}
        blueprint = Blueprint.of(self._entry, num_worlds, params, None)
        kernel = blueprint.build()
        layout = layout_of(kernel)
        wrapping = layout.wrapping
        if wrapping.kernel_blueprint is None:
            wrapping.kernel_blueprint = replace(blueprint, params=copy.deepcopy(blueprint.params))
        if blueprint.max_episode_steps is not None:
            limit = time_limit(blueprint.max_episode_steps)
            layout.max_episode_steps = None if limit is None else time_limit(limit * wrapping.repeats)
        self._wrap(kernel, own)
        wrapping.rules.append((type(self).__name__, self._rules()))
        return kernel

    def _around(self, entry: Entry) -> Self:
        other = copy.copy(self)
        object.__setattr__(other, "_entry", entry)
        return other

    def all_agents(self) -> Self:
        """Return this wrapper around the whole game, in which every agent acts. ``operant.make_multi`` uses it."""
        return self._around(whole_game(self._entry))

    @classmethod
    def merge(cls, descriptions: Sequence[Self]) -> Self:
        """Return one description for a batch whose worlds have the same wrappers around different descriptions."""
        first = descriptions[0]
        for world, other in enumerate(descriptions):
            if other._around(replace(other._entry, source=first._entry.source)) != first:
                raise ConfigError(
                    f"the worlds of a batch must be wrapped alike, but world {world} is {other!r:.200} "
                    f"and world 0 is {first!r:.200}"
                )
        return first._around(replace(first._entry, source=common_source([each._entry.source for each in descriptions])))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Wrapper) or type(other) is not type(self):
            return NotImplemented
        return same_value(self._entry, other._entry) and fingerprint(self._settings()) == fingerprint(other._settings())

    def __hash__(self) -> int:
        return hash(fingerprint(self._settings()))

    def __repr__(self) -> str:
        inner = self.env.__name__ if isinstance(self.env, type) else repr(self.env)
        return f"{type(self).__name__}({', '.join([inner, *self._shown_settings()])})"

    def _shown_settings(self) -> list[str]:
        return [f"{name}={value!r}" for name, value in self._settings().items()]


def leaf_name(layout: Layout, agent: str, path: KeyPath = ()) -> list[str]:
    """The parts of a name that is unique to one array of one agent's observation."""
    return [*([agent] if layout.multi_agent else []), *map(str, path)]


def replace_observations(
    layout: Layout, wrapper: str, function: Callable[[str, KeyPath, Observation], Observation]
) -> None:
    """Have each leaf replaced by ``function`` of its agent, its keys and itself. An action mask and text stay."""
    if not layout.observations:
        raise ConfigError(f"{wrapper} needs an observation, but {layout.name} has none. Give the engine an obs_spec.")
    for agent, tree in layout.observations.items():
        tree.plans(layout.fields)  # whose errors name the leaf
        leaves = [
            leaf if path == ("action_mask",) or leaf.text else function(agent, path, leaf)
            for path, leaf in tree.leaves()
        ]
        layout.observations[agent] = ObservationTree(tree.nest(leaves))
    layout.wrapping.changes_observations = True
