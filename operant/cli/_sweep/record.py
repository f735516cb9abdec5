"""A sweep's sweep.json: what is trained, and how each seed has ended. See docs/reference/formats.md#sweeps."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from operant._utils.files import write_bytes
from operant._utils.validation import Choice, Constraint, Instance, Integer, OrNone, Real, must_be
from operant.cli._iqm import Estimate, estimate
from operant.cli._options import MAX_SEEDS
from operant.engine import ConfigError
from operant.learning.internal import (
    EXPERIMENT_FIELDS,
    Problem,
    StoredParam,
    choose_settings,
    read_versioned_json,
    unreadable,
)

RECORD, VERSION = "sweep.json", 1
DONE, FAILED, UNFINISHED = "done", "failed", "unfinished"

_MAX_BYTES = 2**26
_TEXT, _OBJECT, _SCORE = Instance(str), Instance(dict), Real(-math.inf)
_PLAN: dict[str, Constraint[Any]] = {
    **EXPERIMENT_FIELDS,
    "given": Instance(list),
    "policies": _OBJECT,
    "opponents": _OBJECT,
}
_PARAM: dict[str, Constraint[Any]] = {"text": _TEXT, "digest": _TEXT}
_RESULT: dict[str, Constraint[Any]] = {
    "status": Choice([DONE, FAILED, UNFINISHED], exact=True),
    "steps": OrNone(Integer(0)),
    "seconds": OrNone(Real(0)),
    "score": OrNone(_SCORE),
    "random": OrNone(_SCORE),
    "agents": _OBJECT,
    "against": _OBJECT,
    "error": OrNone(_TEXT),
}


@dataclass(frozen=True)
class Plan(Problem):
    """What the runs have in common, which is all that it takes to begin one later.

    Attributes
    ----------
    settings : dict
        All but the seed, so that a later change of a default or a preset does not split a sweep in two.
    given : list
        The names of those that were asked for.
    opponents : dict
        For each fixed agent, ``"random"`` or a digest of its policy.
    """

    settings: Mapping[str, Any]
    given: list[str]
    policies: Mapping[str, str]
    opponents: Mapping[str, str]


@dataclass(frozen=True)
class SeedResult:
    """Scores are means over the trained agents, except for those in ``agents``. ``against`` is by fixed opponent."""

    status: str = UNFINISHED
    steps: int | None = None
    seconds: float | None = None
    score: float | None = None
    random: float | None = None
    agents: Mapping[str, float] = field(default_factory=dict)
    against: Mapping[str, float] = field(default_factory=dict)
    error: str | None = None


@dataclass
class Record:
    plan: Plan
    results: dict[int, SeedResult]  # by seed

    def done(self) -> dict[int, SeedResult]:
        return {seed: result for seed, result in self.results.items() if result.status == DONE}

    def score(self) -> Estimate:
        return estimate([result.score for result in self.done().values() if result.score is not None])

    def write(self, folder: Path) -> None:
        params = {
            name: {"shown": own.shown, "text": own.text.decode(), "digest": own.digest}
            for name, own in self.plan.params.items()
        }
        contents = {
            "version": VERSION,
            **vars(self.plan),
            "params": params,
            "score": {name: None if math.isnan(value) else value for name, value in self.score()._asdict().items()},
            "seeds": [{"seed": seed, **vars(result)} for seed, result in self.results.items()],
        }
        write_bytes(folder / RECORD, (json.dumps(contents, indent=2, allow_nan=False) + "\n").encode())

    @staticmethod
    def read(folder: Path) -> Record:
        try:
            contents = read_versioned_json(folder / RECORD, _MAX_BYTES, VERSION)
            return Record(_parse_plan(contents), _parse_results(contents.get("seeds")))
        except ConfigError as cause:
            raise unreadable(folder / RECORD, "sweep's record", cause) from None


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def _fields(stored: object, wanted: Mapping[str, Constraint[Any]], where: str) -> dict[str, Any]:
    found = _OBJECT.check(stored, where.rstrip("."), ConfigError)
    return {name: kind.check(found.get(name), where + name, ConfigError) for name, kind in wanted.items()}


def _values(stored: Mapping[str, Any], kind: Constraint[Any], where: str) -> dict[str, Any]:
    return {name: kind.check(value, f"{where}[{name!r:.80}]", ConfigError) for name, value in stored.items()}


def _parse_plan(contents: dict[str, Any]) -> Plan:
    plan = Plan(**_fields(contents, _PLAN, ""))
    params = {}
    for name, stored in contents["params"].items():
        own = _fields(stored, _PARAM, f"params[{name!r:.80}].")
        params[name] = StoredParam(own["text"].encode(errors="replace"), own["digest"], stored.get("shown"))
    chosen = choose_settings(plan.settings, None, emulated=plan.emulated)
    settings = {name: value for name, value in chosen.items() if name != "seed"}
    return dataclasses.replace(
        plan,
        params=params,
        settings=settings,
        given=[Choice(settings, exact=True).check(name, "setting in given", ConfigError) for name in plan.given],
        policies=_values(plan.policies, _TEXT, "policies"),
        opponents=_values(plan.opponents, _TEXT, "opponents"),
    )


def _parse_results(rows: object) -> dict[int, SeedResult]:
    if not isinstance(rows, list) or not 0 < len(rows) <= MAX_SEEDS:
        raise ConfigError(must_be("seeds", f"a list of 1 to {MAX_SEEDS:,} results", rows))
    results = {}
    for k, row in enumerate(rows):
        fields = _fields(row, {"seed": Integer(0), **_RESULT}, f"seeds[{k}].")
        if (seed := fields.pop("seed")) in results:
            raise ConfigError(f"it has the seed {seed} twice")
        if fields["status"] == DONE and None in (fields[name] for name in ("steps", "seconds", "score", "random")):
            raise ConfigError(f"seeds[{k}] is done, but lacks its steps, seconds or scores")
        for name in "agents", "against":
            fields[name] = _values(fields[name], _SCORE, f"seeds[{k}].{name}")
        results[seed] = SeedResult(**fields)
    return results
