"""Planners as models. They read the worlds themselves, and the run seeds them for each episode."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NoReturn, TypeGuard

if TYPE_CHECKING:
    from operant.planning import Planner


def is_planner(model: object) -> TypeGuard[Planner]:
    """Nothing is imported, since there can be no planner before its package is."""
    planning = sys.modules.get("operant.planning")
    return planning is not None and isinstance(model, planning.Planner)


class PlannerMethod:
    """Stands where a planner's predict method would."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner

    def __call__(self, observations: object) -> NoReturn:
        name = type(self.planner).__name__
        raise TypeError(f"{name} needs the worlds and not their observations, so use operant.run, or its plan(envs)")
