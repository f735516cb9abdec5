"""List the registered environments, by family."""

from __future__ import annotations

import argparse
import re
from fnmatch import fnmatchcase
from typing import Any

from gymnasium import Space, spaces

import operant
from operant._utils.terminal import printable
from operant.cli._messages import describe
from operant.cli._options import make_any, print_row
from operant.engine.internal import family_of

Row = tuple[str, str, str, str]


def configure(parser: argparse.ArgumentParser) -> None:
    text = "list only ids whose name or family contains this text; * and ? are wildcards, and case is ignored"
    parser.add_argument("filter", nargs="?", default="", metavar="FILTER", help=text)


def _brief(space: Space[Any]) -> str:
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(space.keys())})"
    if isinstance(space, spaces.Tuple):
        return f"Tuple({', '.join(str(getattr(part, 'n', None) or _brief(part)) for part in space)})"
    return f"Box{space.shape}".replace(",)", ")") if isinstance(space, spaces.Box) else str(space)


def _by_agent(space: Any) -> str:
    return f"{len(space)} x {' or '.join(dict.fromkeys(map(_brief, space.values())))}"


def _row(env_id: str) -> Row:
    try:
        envs = make_any(env_id)
    except Exception as error:  # one package's fault must not hide the other ids
        return f"  {env_id}", "-", "-", printable(describe(error))
    brief = _by_agent if isinstance(envs, operant.MultiAgentVectorEnv) else _brief
    limit = str(envs.engine.max_episode_steps or "none")
    return f"  {env_id}", printable(brief(envs.single_observation_space)), brief(envs.single_action_space), limit


def matching_ids(text: str) -> list[str]:
    """The ids that contain this text, or whose family does. There must be one."""
    pattern, ids = f"*{text.lower()}*", operant.list_envs()
    found = [
        env_id
        for env_id in ids
        if fnmatchcase(env_id.lower(), pattern) or fnmatchcase(family_of(env_id).lower(), re.sub("[- ]", "_", pattern))
    ]
    if not found:
        names = ", ".join(sorted(set(map(family_of, ids))))
        raise operant.ConfigError(f"no id or family matches {text!r:.80}. The families are {names}.")
    return found


def run(arguments: argparse.Namespace) -> None:
    families: dict[str, list[Row]] = {}
    for env_id in matching_ids(arguments.filter):
        families.setdefault(family_of(env_id), []).append(_row(env_id))
    header = "Id", "Observations", "Actions", "Time limit"
    rows = [row for members in families.values() for row in members]
    widths = [-max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print_row(header, widths)
    for family, members in sorted(families.items()):
        print(f"\n{printable(family)}")
        for row in members:
            print_row(row, widths)
