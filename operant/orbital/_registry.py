"""The games' ids. Nothing else of the family is imported until one is made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from operant.engine import Kernel
from operant.vector import register

GAMES = "pursuit_evasion", "lady_bandit_guard", "get_off_my_lawn", "sun_blocking", "observation_blocking"


def builder_of(key: str) -> Any:
    from operant.orbital._api import builders as _builders

    return getattr(_builders, f"make_{key}")


@dataclass(frozen=True)
class NamedGame:
    key: str
    by_vehicle: bool = False

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        """The builder's docstring is the game's page in the manual."""
        return builder_of(self.key).__doc__

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        config = builder_of(self.key)()
        return (config.all_agents() if self.by_vehicle else config).build_kernel(num_worlds, **params)

    def all_agents(self) -> NamedGame:
        return replace(self, by_vehicle=True)


for _key in GAMES:
    register(f"{_key.title().replace('_', '')}-v0", NamedGame(_key))
