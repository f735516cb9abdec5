"""List the registered environments."""

from __future__ import annotations

import argparse
from typing import Any

import gymnasium

import operant
from operant.cli._options import make_any, print_row


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def _brief(space: gymnasium.Space[Any]) -> str:
    if isinstance(space, gymnasium.spaces.Dict):
        return f"{len(space)} x {' or '.join(dict.fromkeys(map(_brief, space.values())))}"
    return f"Box{space.shape}".replace(",)", ")") if isinstance(space, gymnasium.spaces.Box) else str(space)


def run(arguments: argparse.Namespace) -> None:
    rows: list[tuple[object, ...]] = [("Id", "Observations", "Actions", "Time limit")]
    for env_id in operant.list_envs():
        envs = make_any(env_id)
        spaces = envs.single_observation_space, envs.single_action_space
        rows.append((env_id, *map(_brief, spaces), envs.engine.max_episode_steps or "none"))
    widths = [-max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print_row(row, widths)
