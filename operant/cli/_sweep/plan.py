"""Checks a sweep's arguments before any worker starts, and those of a resumed one against its record."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from operant.cli._options import refusing
from operant.cli._sweep.record import Plan, Record
from operant.engine import ConfigError
from operant.learning import Policy
from operant.learning.internal import (
    RANDOM,
    StoredParam,
    TrainRequest,
    asked_roles,
    choose_settings,
    prepared,
    resumed_params,
)


def with_seed(request: TrainRequest, seed: int) -> TrainRequest:
    return replace(request, settings={**request.settings, "seed": seed})


def make_plan(request: TrainRequest, seeds: Sequence[int]) -> Plan:
    """Build one run, and write nothing. An environment may fail for one seed, so it is refused only after three."""
    request, errors = replace(request, output=None, resume=None, tensorboard=False), []
    for seed in dict.fromkeys([seeds[0], seeds[-1], seeds[len(seeds) // 2]]):
        try:
            # The workers give the same warnings.
            with refusing(), warnings.catch_warnings(action="ignore"), prepared(with_seed(request, seed)) as trainer:
                run = trainer.experiment
        except Exception as error:
            errors.append(error)
            continue
        return Plan(
            environment=run.environment,
            id=run.id,
            emulated=run.emulated,
            spaces=run.spaces,
            params={name: StoredParam.of(value) for name, value in (request.params or {}).items()},
            preset=run.preset,
            settings={name: value for name, value in run.settings.items() if name != "seed"},
            given=list(request.settings),
            policies=dict(run.roles.names),
            opponents=_described(request.opponents),
        )
    raise errors[0]


def with_loaded_opponents(request: TrainRequest) -> TrainRequest:
    """A worker may not see their files."""
    loaded = asked_roles(None, request.opponents).opponents
    opponents = {agent: own if isinstance(own, Policy) else RANDOM for agent, own in loaded.items()}
    return replace(request, opponents=opponents or None)


def _described(opponents: Mapping[str, Any] | None) -> dict[str, str]:
    return asked_roles(None, opponents).describe().get("opponents", {})


def _opponent_files(folder: Path, plan: Plan) -> dict[str, Path]:
    fixed = [agent for agent, digest in plan.opponents.items() if digest != RANDOM]
    return {agent: folder / f"opponent-{k}.safetensors" for k, agent in enumerate(fixed)}


def save_opponents(folder: Path, plan: Plan, request: TrainRequest) -> None:
    """A seed that begins after a resume must meet the same ones, whatever has become of their files."""
    for agent, path in _opponent_files(folder, plan).items():
        (request.opponents or {})[agent].save(path)


def _check_same(name: str, given: object, stored: object) -> None:
    if given != stored:
        raise ConfigError(
            f"{name} is {given!r:.200}, which conflicts with the sweep's {stored!r:.200}. "
            "Leave it out, or start a new sweep."
        )


def resumed_request(request: TrainRequest, seeds: Sequence[int] | None, folder: Path, record: Record) -> TrainRequest:
    """The request that the sweep began with. Whatever is given again must agree with it."""
    plan = record.plan
    if seeds is not None:
        _check_same("--seeds", sorted(seeds), sorted(record.results))
    asked = choose_settings({**plan.settings, **request.settings}, None, emulated=plan.emulated)
    for name in request.settings:
        _check_same(name, asked[name], plan.settings[name])
    if request.preset is not None:
        _check_same("preset", request.preset, plan.preset)
    if request.policies:
        _check_same("--policy", request.policies, plan.policies)
    if request.opponents:
        _check_same("--opponent", _described(request.opponents), plan.opponents)
    files = _opponent_files(folder, plan)
    opponents = {agent: Policy.load(files[agent]) if agent in files else RANDOM for agent in plan.opponents}
    if _described(opponents) != plan.opponents:
        raise ConfigError("the file of an opponent has changed since the sweep began")
    request = replace(
        request,
        settings={name: plan.settings[name] for name in plan.given},
        params=resumed_params(plan.params, request.params or {}),
        preset=plan.preset,
        policies=plan.policies or None,
        opponents=opponents or None,
    )
    found = make_plan(request, list(record.results))
    if (found.environment, found.emulated, found.spaces) != (plan.environment, plan.emulated, plan.spaces):
        how = ", whose kind, agents or spaces differ" if found.environment == plan.environment else ""
        raise ConfigError(f"it trains on {plan.environment!r:.200}, but the environment is {found.environment}{how}")
    changed_defaults = {name: value for name, value in plan.settings.items() if found.settings[name] != value}
    return replace(request, settings={**request.settings, **changed_defaults})
