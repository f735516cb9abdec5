"""The games' ids. Nothing else of the family is imported until one is made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from operant._utils.modules import picklable
from operant.engine import Kernel

GAMES = "pursuit_evasion", "lady_bandit_guard", "get_off_my_lawn", "sun_blocking", "observation_blocking"


def _builder(key: str) -> Any:
    return getattr(import_module("operant.orbital._public"), f"make_{key}")


def _learnable() -> Any:
    import_module("operant.orbital._public")  # which gives the classes the names that pickles store
    return import_module("operant.orbital._api.learnable")


@picklable
@dataclass(frozen=True)
class NamedGame:
    key: str
    by_vehicle: bool = False

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        """The builder's docstring is the game's page in the manual."""
        return _builder(self.key).__doc__

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        config = _builder(self.key)()
        return (config.all_agents() if self.by_vehicle else config).build_kernel(num_worlds, **params)

    def all_agents(self) -> NamedGame:
        return replace(self, by_vehicle=True)


@picklable
class LearnableGame(NamedGame):
    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return _learnable().VARIANTS[self.key].page

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        return _learnable().build_kernel(self.key, self.by_vehicle, num_worlds, params)


# What the ids stand for.
PURSUIT_EVASION, LADY_BANDIT_GUARD, GET_OFF_MY_LAWN, SUN_BLOCKING, OBSERVATION_BLOCKING = map(NamedGame, GAMES)
PURSUIT_EVASION_V1, LADY_BANDIT_GUARD_V1, GET_OFF_MY_LAWN_V1, SUN_BLOCKING_V1, OBSERVATION_BLOCKING_V1 = map(
    LearnableGame, GAMES
)
