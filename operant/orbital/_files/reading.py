"""A config's fields from its JSON. Every error names the path of the value at fault."""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
from collections.abc import Callable, Collection, Iterable
from typing import Any

from operant._utils.validation import Boolean, Choice, Instance, check_nesting, must_be, unknown
from operant.engine import ArgumentError, ConfigError
from operant.orbital._api.terminations import GameReward, GameTermination, MaxStepsOnly
from operant.orbital._files import orbitalgym, schema
from operant.orbital._files.schema import Table, arguments_of, inside
from operant.orbital._scenario.checks import shaped
from operant.orbital._scenario.frames import DynamicsKey, Frame, ReferenceOrbitState
from operant.orbital._scenario.games import Game, NoGame
from operant.orbital._scenario.sampling import RelativeEllipse
from operant.orbital._scenario.scenario import FIELDS, FUNCTIONS, Scenario
from operant.orbital.policies import GlideslopeToLady, PhasedBandit

# The others have a default that is the same in every game, or that follows from these.
_REQUIRED = (
    *("n_guards", "n_bandits", "dt", "max_horizon_s", "epoch_mjd_utc", "reference_orbit", "ic_sampler", "seed"),
    *("guard_components", "bandit_components", "guard_params", "bandit_params"),
)
_INFINITIES = {"inf": math.inf, "infinity": math.inf, "-inf": -math.inf, "-infinity": -math.inf}
_LIST = Instance(list, wanted="a list")


def fields_from_json(text: str | bytes) -> dict[str, Any]:
    """The arguments for ``ScenarioConfig``, which checks that they fit together."""
    document = _object(_parse(text), "")
    is_ours = "_format" in document
    if is_ours:
        _check_version(document.pop("_format"), schema.FORMAT, "_format")
    return _Reader(is_ours).fields(document)


class _Object(dict[str, Any]):
    """A JSON object that remembers a repeated name, to be refused once its path is known."""

    repeated: str | None = None

    @classmethod
    def of(cls, pairs: list[tuple[str, Any]]) -> _Object:
        found = cls()
        for name, value in pairs:
            if name in found:
                found.repeated = name
            found[name] = value
        return found


def _parse(text: str | bytes) -> Any:
    Instance(str, bytes, bytearray, wanted="JSON, such as path.read_text() gives").check(text, "text", ArgumentError)
    schema.check_size(text)
    if isinstance(text, str):
        text = text.removeprefix("\ufeff")  # the byte order mark, which read_text keeps
    try:
        document = json.loads(text, object_pairs_hook=_Object.of)
    except RecursionError:
        raise ConfigError("the config's JSON is nested too deeply to read") from None
    except json.JSONDecodeError as cause:
        nearby = cause.doc[max(0, cause.pos - 20) : cause.pos + 20]
        hint = " Pass the file's contents, and not its name." if cause.doc.lower().endswith(".json") else ""
        raise ConfigError(f"the config is not valid JSON: {cause}, in {nearby!r}.{hint}") from None
    except ValueError as cause:  # bytes that are no text, or an integer of thousands of digits
        raise ConfigError(f"the config is not valid JSON: {cause}") from None
    check_nesting(document, "the config's JSON", ConfigError)
    return document


def _object(value: Any, path: str) -> dict[str, Any]:
    """A copy, from which the caller takes what it has dealt with."""
    Instance(dict, wanted="a JSON object").check(value, path or "the config", ConfigError)
    if (repeated := getattr(value, "repeated", None)) is not None:
        raise ConfigError(f"{inside(path, repeated[:80])} must be given once, but is given twice")
    return dict(value)


def _check_version(found: Any, known: int, path: str) -> None:
    if isinstance(found, bool) or found != known:
        raise ConfigError(must_be(path, f"{known}, the only version that this release of Operant reads", found))


def _check_names(given: Collection[str], known: Collection[str], required: Iterable[str], path: str) -> None:
    for name in given:
        if name not in known:
            raise ConfigError(f"{inside(path, name[:80])}: {unknown('field', name, known)}")
    if missing := [inside(path, name) for name in required if name not in given]:
        raise ConfigError(f"{', '.join(missing)} must be given, but {'is' if len(missing) == 1 else 'are'} missing")


def _plain(value: Any, path: str) -> Any:
    """A number, a word, or lists of those."""
    if isinstance(value, dict):
        raise ConfigError(must_be(path, "a plain value, and not an object", value))
    if isinstance(value, str):
        return _INFINITIES.get(value.lower(), value)
    if not isinstance(value, list):
        return value
    for k, item in enumerate(value):
        if isinstance(item, bool):  # NumPy would take it for 0 or 1
            raise ConfigError(must_be(f"{path}[{k}]", "a number or a name", item))
    return [item if isinstance(item, int | float) else _plain(item, f"{path}[{k}]") for k, item in enumerate(value)]


def _call(constructor: Callable[..., Any], arguments: dict[str, Any], path: str) -> Any:
    try:
        return constructor(**arguments)
    except ValueError as cause:
        message, owner = str(cause), f"{constructor.__name__}."
        raise ConfigError(message.replace(owner, f"{path}.", 1) if owner in message else f"{path}: {message}") from None


def _keplerian_orbit(given: dict[str, Any], path: str) -> ReferenceOrbitState:
    if len(given) > 1:
        raise ConfigError(f"{path} must hold either keplerian or its two vectors, but holds {list(given)!r:.200}")
    path = inside(path, "keplerian")
    elements = _object(given["keplerian"], path)
    parameters = inspect.signature(ReferenceOrbitState.from_keplerian).parameters
    _check_names(elements, parameters, (name for name in parameters if name != "as_degrees"), path)
    Boolean().check(elements.get("as_degrees", True), inside(path, "as_degrees"), ConfigError)
    return _call(ReferenceOrbitState.from_keplerian, elements, path)


def _take_key(given: dict[str, Any], known: Collection[str], path: str) -> str:
    if "_key" not in given:
        raise ConfigError(f"{path}._key must be given, but is missing. The choices are {', '.join(known)}.")
    return Choice(known, exact=True).check(given.pop("_key"), f"{path}._key", ConfigError)


class _Reader:
    def __init__(self, is_ours: bool) -> None:
        self._is_ours, self._limits = is_ours, schema.Limits()
        self._game: Game = NoGame()

    def fields(self, document: dict[str, Any]) -> dict[str, Any]:
        explicit_frame = Boolean().check(document.pop(schema.EXPLICIT_FRAME, False), schema.EXPLICIT_FRAME, ConfigError)
        given = orbitalgym.without_unsupported(document, orbitalgym.UNSUPPORTED[Scenario], "")
        _check_names(given, FIELDS, _REQUIRED, "")
        if (game := given.pop("game", None)) is not None:
            self._game = self._part(game, schema.GAMES, "game")
        fields = {name: self._value(name, value, name) for name, value in given.items() if name not in FUNCTIONS}
        fields |= {name: self._value(name, given[name], name) for name in FUNCTIONS if given.get(name) is not None}
        if fields.get("action_frame") is not None and not explicit_frame:
            dynamics = Choice(DynamicsKey).check(fields.get("truth_dynamics", "hcw_rtn"), "truth_dynamics", ConfigError)
            if Choice(Frame).check(fields["action_frame"], "action_frame", ConfigError) is dynamics.frame:
                del fields["action_frame"]
        return fields | {"game": self._game}

    def _value(self, name: str, value: Any, path: str) -> Any:
        if value is None and name in ("mass_sampler", "command_cls"):
            return None
        if name in schema.KEYED:
            return self._part(value, schema.KEYED[name], path)
        if name in schema.LISTS:
            items = _LIST.check(value, path, ConfigError)
            return tuple(self._part(item, schema.LISTS[name], f"{path}[{k}]") for k, item in enumerate(items))
        if name == "reference_orbit":
            return self._orbit(_object(value, path), path)
        if name in schema.UNKEYED:
            return self._build(schema.UNKEYED[name], _object(value, path), path)
        if name == "command_cls":
            return schema.COMMANDS[Choice(schema.COMMANDS, exact=True).check(value, path, ConfigError)]
        if name == "n_vehicles" and value == 0 and value is not False:
            return None
        if name == "seed" and isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            return int(value)  # some tools write every number with a point
        return _plain(value, path)

    def _build(self, kind: type, given: dict[str, Any], path: str) -> Any:
        given = orbitalgym.without_unsupported(given, orbitalgym.UNSUPPORTED.get(kind, {}), path)
        known = arguments_of(kind)
        required = (each.name for each in known if each.default is each.default_factory is dataclasses.MISSING)
        _check_names(given, [each.name for each in known], required, path)
        return _call(kind, {name: self._value(name, value, inside(path, name)) for name, value in given.items()}, path)

    def _orbit(self, given: dict[str, Any], path: str) -> ReferenceOrbitState:
        if "keplerian" in given:
            return _keplerian_orbit(given, path)
        vectors = "position_eci", "velocity_eci"
        _check_names(given, (*vectors, "keplerian"), vectors, path)
        rows = {inside(path, name): given[name] for name in vectors}
        return ReferenceOrbitState(*(shaped(_plain(row, at), at, (3,), error=ConfigError) for at, row in rows.items()))

    def _part(self, value: Any, table: Table, path: str) -> Any:
        self._limits.count(path)
        given = _object(value, path)
        if table is schema.REWARDS:
            return self._reward(given, path)
        if table is schema.ENDINGS:
            return self._ending(given, path)
        kind = table[_take_key(given, table, path)]
        if table is schema.SENSORS:
            return self._sensor(kind, given, path)
        if kind is PhasedBandit and "commit" in given:
            return self._phased_bandit(given, path)
        part = self._build(kind, given, path)
        return orbitalgym.with_true_drift(part) if kind is RelativeEllipse and not self._is_ours else part

    def _sensor(self, kind: type, given: dict[str, Any], path: str) -> Any:
        envelope = "_observation_version", "parameters"
        _check_names(given, envelope, envelope, path)
        _check_version(given["_observation_version"], schema.OBSERVATION_VERSION, f"{path}._observation_version")
        return self._build(kind, _object(given["parameters"], f"{path}.parameters"), f"{path}.parameters")

    def _phased_bandit(self, given: dict[str, Any], path: str) -> PhasedBandit:
        commit = _object(given.pop("commit"), f"{path}.commit")
        _take_key(commit, ["glideslope_to_lady"], f"{path}.commit")
        self._build(GlideslopeToLady, commit, f"{path}.commit")  # so that an error in it has this path
        for name, value in given.items():
            if name in commit and commit[name] != value:
                raise ConfigError(must_be(f"{path}.{name}", f"the same as {path}.commit.{name}, {commit[name]}", value))
        return self._build(PhasedBandit, commit | given, path)

    def _reward(self, given: dict[str, Any], path: str) -> GameReward:
        self._check_own(given.get("_key"), "reward", path)
        _take_key(given, [schema.OWN_KEYS[type(self._game)].reward], path)
        unsupported = orbitalgym.unsupported_in_reward(self._game)
        self._check_repeated(orbitalgym.without_unsupported(given, unsupported, path), path)
        return GameReward()

    def _ending(self, given: dict[str, Any], path: str) -> Any:
        own = schema.OWN_KEYS[type(self._game)]
        self._check_own(given.get("_key"), "ending", path)
        key = _take_key(given, [own.ending, *schema.ENDINGS], path)
        if key == own.ending and not (given and key in schema.ENDINGS):
            self._check_repeated(given, path)
            return GameTermination()
        explicit = Boolean().check(given.pop(schema.EXPLICIT, False), inside(path, schema.EXPLICIT), ConfigError)
        ending = self._build(schema.ENDINGS[key], given, path)
        time_is_default = own.only_time_ends_it and path == "termination_fn"
        is_default = schema.repeats_game(ending, self._game) or (time_is_default and isinstance(ending, MaxStepsOnly))
        return GameTermination() if is_default and not explicit else ending

    def _check_own(self, key: Any, role: str, path: str) -> None:
        """Refuse the reward or ending of another game."""
        for kind, keys in schema.OWN_KEYS.items():
            if key == getattr(keys, role) and key not in schema.ENDINGS and kind is not type(self._game):
                raise ConfigError(
                    f"{path}._key is {key!r}, the {role} of {kind.__name__}, but the game is "
                    f"{type(self._game).__name__}. Leave {path} out to have the game's own."
                )

    def _check_repeated(self, given: dict[str, Any], path: str) -> None:
        """A game's reward and ending have no numbers of their own, so any that are given must be the game's."""
        _check_names(given, [each.name for each in arguments_of(type(self._game))], (), path)
        for name, value in given.items():
            if _plain(value, inside(path, name)) != (wanted := getattr(self._game, name)):
                raise ConfigError(
                    f"{path}.{name} is {value!r:.80}, but game.{name} is {wanted!r}, and Operant has one value for "
                    "both. Make them equal, or leave out reward_fn and termination_fn to have the game's own."
                )
