"""A config as JSON."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import numpy as np

from operant.engine import ConfigError
from operant.orbital._api.terminations import GameReward, GameTermination, MaxStepsOnly
from operant.orbital._files import schema
from operant.orbital._files.schema import Table, arguments_of, inside
from operant.orbital._scenario.scenario import FIELDS, Scenario
from operant.orbital.policies import GlideslopeToLady, LQRFeedback, PhasedBandit

_FLAT_LIST = re.compile(r"\[\n([^\[\]{}]*)\]")


def to_json(config: Scenario) -> str:
    text = json.dumps(_Writer(config).document(), indent=2, allow_nan=False)
    text = _FLAT_LIST.sub(lambda found: f"[{' '.join(found[1].split())}]", text) + "\n"
    schema.check_size(text)
    return text


def _unsavable(path: str, value: object) -> ConfigError:
    name = getattr(value, "__name__", None) or f"a {type(value).__name__}"
    return ConfigError(
        f"{path} cannot be saved: it is {name:.80}, but a file holds no code, only the settings of built-in games, "
        "samplers, sensors, endings and scripted policies. Save a config without it, and put it back after loading."
    )


def _key_of(kind: type, table: Table) -> str | None:
    """A subclass has none, since it would come back as its base."""
    return next((key for key, listed in table.items() if listed is kind), None)


def _plain(value: Any, path: str) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [_plain(item, path) for item in value]
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise _unsavable(path, value)


class _Writer:
    def __init__(self, config: Scenario) -> None:
        self._config, self._limits = config, schema.Limits()

    def document(self) -> dict[str, Any]:
        config = self._config
        for each in arguments_of(type(config)):
            if each.name not in (*FIELDS, "_chosen_frame"):
                raise ConfigError(f"{each.name} cannot be saved: a file holds only the fields of ScenarioConfig")
        document: dict[str, Any] = {"_format": schema.FORMAT}
        document |= {name: self._value(name, getattr(config, name), name) for name in FIELDS}
        if config._chosen_frame is config.truth_dynamics.frame:
            document[schema.EXPLICIT_FRAME] = True
        return document

    def _value(self, name: str, value: Any, path: str) -> Any:
        if value is None:
            return 0 if name == "n_vehicles" else None
        if name in schema.KEYED:
            return self._part(value, schema.KEYED[name], path)
        if name in schema.LISTS:
            return [self._part(item, schema.LISTS[name], f"{path}[{k}]") for k, item in enumerate(value)]
        if type(value) is schema.UNKEYED.get(name):
            return self._arguments(value, type(value), path)
        if name == "command_cls" and (key := _key_of(value, schema.COMMANDS)):
            return key
        return _plain(value, path)

    def _arguments(self, part: Any, kind: type, path: str) -> dict[str, Any]:
        names = [each.name for each in arguments_of(kind)]
        return {name: self._value(name, getattr(part, name), inside(path, name)) for name in names}

    def _part(self, part: Any, table: Table, path: str) -> dict[str, Any]:
        self._limits.count(path)
        if table is schema.REWARDS and type(part) is GameReward:
            # The game's numbers are not repeated here, so that an edit is needed in one place only.
            return {"_key": schema.OWN_KEYS[type(self._config.game)].reward}
        if table is schema.ENDINGS:
            return self._ending(part, path)
        return self._keyed(part, table, path)

    def _ending(self, ending: Any, path: str) -> dict[str, Any]:
        own = schema.OWN_KEYS[type(self._config.game)]
        time_is_default = own.only_time_ends_it and path == "termination_fn"
        if type(ending) is GameTermination:
            return {"_key": "max_steps_only" if time_is_default else own.ending}
        written = self._keyed(ending, schema.ENDINGS, path)
        if schema.repeats_game(ending, self._config.game) or (time_is_default and type(ending) is MaxStepsOnly):
            written[schema.EXPLICIT] = True
        return written

    def _keyed(self, part: Any, table: Table, path: str) -> dict[str, Any]:
        kind = schema.POLICIES["lqr_feedback"] if type(part) is LQRFeedback else type(part)
        if (key := _key_of(kind, table)) is None:
            raise _unsavable(path, part)
        arguments = self._arguments(part, kind, path)
        if table is schema.SENSORS:
            return {"_key": key, "_observation_version": schema.OBSERVATION_VERSION, "parameters": arguments}
        if kind is PhasedBandit:
            commit = self._arguments(part, GlideslopeToLady, path)
            own = {name: arguments[name] for name in arguments if name not in commit or name in schema.IN_BOTH_PHASES}
            arguments = own | {"commit": {"_key": "glideslope_to_lady", **commit}}
        return {"_key": key, **arguments}
