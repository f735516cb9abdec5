"""Agents' names. A PettingZoo game may use any hashable value, but a file holds only strings and integers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def stored_name(agent: Hashable) -> str | int:
    """The plain string or integer that stands for an agent in a policy and in files."""
    if isinstance(agent, str):
        return str.__str__(agent)  # str() of an enumeration's member is not its value
    if isinstance(agent, int | np.integer):
        return int(agent)
    return str(agent)


def agent_text(agent: Hashable) -> str:
    """An agent's name as a key of JSON, or on a command line."""
    return str(stored_name(agent))


def for_agents(given: Mapping[Any, T], agents: Sequence[Hashable]) -> dict[Any, T] | None:
    """Each agent's value, or ``None`` unless the keys are exactly the agents, their stored names or their text."""
    for keys in agents, [stored_name(agent) for agent in agents], [agent_text(agent) for agent in agents]:
        if len(given) == len(agents) and set(given) == set(keys):
            return {agent: given[key] for agent, key in zip(agents, keys, strict=True)}
    return None
