"""The planners that ``run`` and ``show`` take by name."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import operant
from operant._utils.validation import unknown
from operant.cli._loading import Files, load_object, names_an_object
from operant.cli._options import add_pairs, with_params

if TYPE_CHECKING:
    from operant.planning import Planner

PLANNERS = "mppi", "cem", "mcts"


def add_planner_params(add_argument: Callable[..., object]) -> None:
    add_pairs(add_argument, "-P", "--planner-param", "a setting of the planner, such as horizon=20; may be repeated")


def _names_a_planner(text: str | None) -> bool:
    """A policy that was saved under such a name keeps it."""
    from operant.learning.internal import load_policies

    if text not in PLANNERS:
        return False
    with contextlib.suppress(ValueError, OSError):
        load_policies(text)
        return False
    return True


def _value(text: object, files: Files) -> Any:
    from operant.learning.internal import load_policies

    if isinstance(text, str) and os.path.exists(text):
        return load_policies(text)
    if isinstance(text, str) and names_an_object(text):
        return load_object(text, "value", files)
    return text


def wants_planner(text: str | None, arguments: argparse.Namespace) -> bool:
    """Whether the model or policy that a command was given is a planner. If not, it must have no planner's settings."""
    if _names_a_planner(text):
        return True
    if arguments.planner_param:
        given = "none is named" if text is None else f"{text!r:.200} is not"
        raise ValueError(f"--planner-param is for one of the planners {', '.join(PLANNERS)}, but {given}")
    return False


def make_planner(name: str, env: Any, arguments: argparse.Namespace, seed: int, files: Files) -> Planner:
    """For ``env`` with the command's ``-p``. It has its ``-P`` settings, and this seed unless they give one."""
    from operant.adapters.internal import is_native, resolve
    from operant.evaluation.internal import refuse_emulated
    from operant.planning.internal import setting_names

    kind = getattr(operant.planning, name.upper())
    settings = {"seed": seed, **dict(arguments.planner_param)}
    for setting in settings:
        if setting not in setting_names(kind):
            raise ValueError(unknown(f"setting of {name}", setting, setting_names(kind)))
    if "value" in settings:
        settings["value"] = _value(settings["value"], files)
    env = resolve(env)
    refuse_emulated(env, kind.__name__)
    params = {key: value for key, value in arguments.param if key != "render_mode"}
    if is_native(env):
        return kind(with_params(env, params), **settings)
    if callable(env) and not isinstance(env, type):  # only calling it shows whether it makes a batch of a kernel
        made = env(**params)
        with contextlib.closing(made) if hasattr(made, "close") else contextlib.nullcontext():
            if isinstance(made, operant.VectorEnv):
                return kind(made, **settings)
    return kind(env, **settings)
