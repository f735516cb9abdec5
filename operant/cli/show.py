"""Save an animation of an environment under a policy, a planner or random actions."""

from __future__ import annotations

import argparse
import contextlib
import os
from pathlib import Path

from operant._utils.terminal import printable
from operant.cli._loading import ANY_ENV_HELP, Files, load_env
from operant.cli._messages import print_error
from operant.cli._options import add_params, check_output, count, refusing
from operant.cli._planners import PLANNERS, add_planner_params, make_planner, wants_planner
from operant.engine import ConfigError
from operant.engine.arguments import seed_bits

_PLAYERS = f"a policy's file, a run's folder, or one of {', '.join(PLANNERS)}"


def _gif_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() != ".gif":
        raise argparse.ArgumentTypeError(f"must end in .gif, but is {text!r}")
    if os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"must be a file, but {text!r} is not")
    check_output(path)
    return path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ENV", help=ANY_ENV_HELP)
    add("-o", "--output", type=_gif_path, required=True, metavar="FILE.gif", help="the file to write (required)")
    add("--steps", type=count(2000), default=150, metavar="N", help="the steps to show, up to 2,000 (default: 150)")
    add("--seed", type=int, default=0, metavar="N", help="the seed of the episodes and of a planner (default: 0)")
    add("--policy", metavar="POLICY", help=f"what chooses the actions: {_PLAYERS} (default: random actions)")
    add_params(add)
    add_planner_params(add)


def run(arguments: argparse.Namespace) -> int:
    from operant.cli._animation import can_render, could_render, one_world, save_steps
    from operant.learning.internal import load_lineup, policies_for

    with contextlib.ExitStack() as stack:
        with refusing():
            seed_bits(arguments.seed)
            plans = wants_planner(arguments.policy, arguments)
            path = None if plans else arguments.policy
            if path is not None and not os.path.exists(path):
                raise FileNotFoundError(f"No such file or directory: {path!r:.200}. --policy takes {_PLAYERS}.")
            policy = None if path is None else load_lineup(path)
            files: Files = {}
            env = load_env(arguments.id, files)
            planner = make_planner(arguments.policy, env, arguments, arguments.seed, files) if plans else None
            envs = stack.enter_context(one_world(env, dict(arguments.param), policy))
        if policy is not None:
            policies_for(envs, policy)
        if could_render(envs) and not can_render(envs):
            raise ConfigError(f"{arguments.id} was made without a render mode, so pass -p render_mode=rgb_array")
        if not can_render(envs):
            raise ConfigError(f"{arguments.id} cannot be shown, since it has no render method that returns an image")
        try:
            save_steps(arguments.output, envs, policy, arguments.seed, arguments.steps, planner)
        except OSError:
            raise
        except Exception as error:
            print_error(error)
            return 1
    print(printable(f"Wrote {arguments.steps} steps of {arguments.id} to {arguments.output}"))
    return 0
