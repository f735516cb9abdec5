"""The frozen rule tables that a run reads. Changing any rule takes a new edition."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

VARIABLE = "OPERANT_WORKFLOW_EDITION"


def splitmix(state: NDArray[np.uint64], count: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Output number ``count``, from 0, of the SplitMix64 generator (Steele, Lea and Flood, 2014)."""
    z = state + (count + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def _predict_seeds(seeds: NDArray[np.int64], plans: NDArray[np.int64], agent: int) -> NDArray[np.int64]:
    """63 bits, since most generators refuse a negative seed."""
    root = splitmix(seeds.astype(np.uint64), np.array([agent], np.uint64))
    return (splitmix(root, plans.astype(np.uint64)) >> np.uint64(1)).astype(np.int64)


@dataclass(frozen=True)
class Edition:
    name: str
    step_cap: int
    success_keys: tuple[str, ...]
    episode_seeds: Callable[[NDArray[np.int64]], NDArray[np.int64]]  # from trials
    predict_seeds: Callable[[NDArray[np.int64], NDArray[np.int64], int], NDArray[np.int64]]


EDITIONS = {  # oldest first
    "2026.06": Edition("2026.06", 100_000, ("is_success", "success", "task_success"), np.copy, _predict_seeds),
}


def edition_named(name: Any, source: str = "workflow_edition") -> Edition:
    if not isinstance(name, str) or name not in EDITIONS:
        error = ValueError if isinstance(name, str) else TypeError
        raise error(f"{source} must be one of {list(EDITIONS)}, but is {name!r:.80}")
    return EDITIONS[name]


def choose_edition(option: str | None, models: Iterable[Any]) -> Edition:
    """The option, else the variable, else the models' own, else the newest. Only the winner is checked."""
    newest = list(EDITIONS.values())[-1]
    if option is not None:
        return edition_named(option)
    if (variable := os.environ.get(VARIABLE)) is not None:
        return edition_named(variable, f"the workflow_edition in {VARIABLE}") if variable else newest
    names = (getattr(model, "workflow_edition", None) for model in models)
    wanted = {edition_named(name, "the model's workflow_edition") for name in names if name is not None}
    if len(wanted) > 1:
        raise ValueError(f"the models differ in workflow_edition: {sorted(edition.name for edition in wanted)}")
    return wanted.pop() if wanted else newest
