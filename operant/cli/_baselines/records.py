"""What is kept of each task, and the file baselines.json that holds it. See docs/reference/formats.md#baselines."""

from __future__ import annotations

import dataclasses
import json
import math
import types
import typing
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from operant._utils.files import write_bytes
from operant._utils.validation import Boolean, Constraint, Instance, Integer, Real
from operant.engine import ConfigError
from operant.learning.internal import read_versioned_json, unreadable

DATA, VERSION = "baselines.json", 1
_MAX_BYTES = 2**30
_LEAVES: dict[object, Constraint[Any]] = {bool: Boolean(), int: Integer(0), float: Real(-math.inf), str: Instance(str)}


@dataclass(frozen=True)
class Score:
    """A side's mean return, with its standard error, and its share of successes where the task reports them."""

    mean: float
    stderr: float
    success: float | None


@dataclass(frozen=True)
class Side:
    """Agents that are scored together. A task for one agent has one side, without agents."""

    name: str
    agents: list[str]
    random: Score
    scripted: Score | None


@dataclass(frozen=True)
class Run:
    """``scores`` and ``curves`` have an entry for each side. A curve is taken at ``curve_steps``."""

    seed: int
    steps: int
    cpu_seconds: float
    scores: list[Score]
    curve_steps: list[int]
    curves: list[list[float | None]]
    curves_against_random: bool
    operant_version: str


@dataclass(frozen=True)
class Failure:
    """``seed`` is None if the task failed before any training."""

    seed: int | None
    error: str


@dataclass
class Task:
    """Every run was trained with ``settings``, which leave out the seed."""

    id: str
    family: str
    settings: dict[str, Any]
    script: str | None
    sides: list[Side]
    runs: list[Run]
    failures: list[Failure]

    @property
    def name(self) -> str:
        return self.id.removeprefix("operant/")

    def of_seeds(self, seeds: Iterable[int]) -> Task | None:
        """With the results of these seeds alone, or None if some have none yet."""
        if any(failure.seed is None for failure in self.failures):  # so its runs may be out of date
            return dataclasses.replace(self, sides=[], runs=[])
        wanted = set(seeds)
        runs = sorted((run for run in self.runs if run.seed in wanted), key=lambda run: run.seed)
        failures = [failure for failure in self.failures if failure.seed in wanted]
        failures.sort(key=lambda failure: failure.seed or 0)
        if len(runs) + len(failures) < len(wanted):
            return None
        return dataclasses.replace(self, runs=runs, failures=failures)


def write_tasks(folder: Path, tasks: Iterable[Task]) -> None:
    contents = {"version": VERSION, "tasks": sorted(tasks, key=lambda task: task.id)}
    write_bytes(folder / DATA, (json.dumps(contents, default=vars, allow_nan=False) + "\n").encode())


def read_tasks(folder: Path) -> dict[str, Task]:
    """By id. A folder without the file has none."""
    if not (folder / DATA).exists():
        return {}
    try:
        contents = read_versioned_json(folder / DATA, _MAX_BYTES, VERSION)
        tasks: list[Task] = _parse(contents.get("tasks"), list[Task], "tasks")
        for task in tasks:
            _check_lengths(task)
    except ConfigError as cause:
        raise unreadable(folder / DATA, "file of baselines", cause) from None
    return {task.id: task for task in tasks}


def _parse(stored: Any, kind: Any, where: str) -> Any:
    """JSON data as the annotation ``kind`` describes it."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in _LEAVES:
        return _LEAVES[kind].check(stored, where, ConfigError)
    if origin is types.UnionType:
        return None if stored is None else _parse(stored, arguments[0], where)
    found = Instance(origin or dict).check(stored, where, ConfigError)
    if origin is list:
        return [_parse(item, arguments[0], f"{where}[{k}]") for k, item in enumerate(found)]
    if origin is dict:
        return found
    fields = typing.get_type_hints(kind)
    return kind(**{name: _parse(found.get(name), field, f"{where}.{name}") for name, field in fields.items()})


def _check_lengths(task: Task) -> None:
    if not task.sides and not task.failures:
        raise ConfigError(f"{task.id!r:.80} has neither a side nor a failure")
    for run in task.runs:
        lengths = {len(curve) for curve in run.curves}
        if not (len(run.scores) == len(run.curves) == len(task.sides) and lengths == {len(run.curve_steps)} != {0}):
            raise ConfigError(f"seed {run.seed} of {task.id!r:.80} lacks a score or a whole curve for each side")
