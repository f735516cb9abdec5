"""Reads ``train``'s ``policies`` and ``opponents``."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any

from operant._utils.agents import agent_text
from operant._utils.validation import Instance, is_integer, must_be
from operant.engine import ConfigError
from operant.learning._errors import NotFiniteError
from operant.learning._playing.random_play import RandomPlay
from operant.learning._policy import Policy
from operant.learning._ppo.roles import RANDOM, Opponent, Roles
from operant.learning._run.folder import load_policies

_MAX_NAME = 200  # characters


def asked_roles(policies: object, opponents: object) -> Roles:
    """Whether the game has these agents is checked once it is built."""
    names = _by_text(policies, "policies", "a dict from agents to the names of their policies")
    fixed = _by_text(opponents, "opponents", "a dict from agents to what plays them")
    return Roles(
        {agent: _name(name, f"policies[{agent!r}]") for agent, name in names.items()},
        {agent: _opponent(given, agent) for agent, given in fixed.items()},
    )


def _by_text(given: object, name: str, wanted: str) -> dict[str, Any]:
    if given is None:
        return {}
    by_agent = Instance(Mapping, wanted=wanted).check(given, name, ConfigError)
    by_text = {agent_text(agent): value for agent, value in by_agent.items()}
    if len(by_text) < len(by_agent):
        raise ConfigError(f"{name} must name each agent once, but has the keys {list(by_agent)!r:.200}")
    return by_text


def _name(name: object, place: str) -> str:
    if (isinstance(name, str) and 0 < len(name) <= _MAX_NAME) or (is_integer(name) and abs(name) < 2**63):  # type: ignore[arg-type]
        return agent_text(name)
    hint = ". To keep a policy fixed, pass it in opponents" if isinstance(name, Policy) else ""
    raise ConfigError(must_be(place, f"a name: an integer, or a string of 1 to {_MAX_NAME} characters", name) + hint)


def _is_random(given: object) -> bool:
    """``RandomModel`` is known by its name, since evaluation builds on this package."""
    kind = type(given)
    is_model = kind.__name__ == "RandomModel" and kind.__module__.partition(".")[0] == "operant"
    return is_model or (isinstance(given, str) and given == RANDOM)


def _opponent(given: Any, agent: str) -> Opponent:
    place = f"opponents[{agent!r}]"
    if _is_random(given):
        return RandomPlay()
    try:
        if isinstance(given, Policy):
            given._check()
            return copy.copy(given)
        if isinstance(given, str | os.PathLike) and os.path.exists(given):
            return _load(given, agent)
    except (ConfigError, NotFiniteError, OSError) as cause:
        raise ConfigError(f"{place} cannot play: {cause}") from None
    raise ConfigError(must_be(place, f"an operant.Policy, the path of one that was saved, or {RANDOM!r}", given))


def _load(path: Any, agent: str) -> Opponent:
    loaded = load_policies(path)
    if isinstance(loaded, Policy):
        return loaded
    by_text = {agent_text(each): policy for each, policy in loaded.items()}
    if agent not in by_text:
        raise ConfigError(f"{os.fspath(path)!r} has policies only for {list(by_text)!r:.200}")
    return by_text[agent]
