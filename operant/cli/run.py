"""Score a policy, a planner or any other model over seeded episodes."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import operant
from operant._utils.terminal import printable
from operant.cli._loading import ANY_ENV_HELP, OBJECT, Files, load_env, load_object, names_an_object
from operant.cli._messages import describe, is_library, print_error
from operant.cli._options import add_params, add_threads, count, integer, seconds, seed_list
from operant.cli._planners import PLANNERS, add_planner_params, make_planner, wants_planner
from operant.cli._stopping import INTERRUPTED, TERMINATED, on_sigterm
from operant.evaluation import CancelToken, RandomModel, RunCancelled, RunOptions, RunResult
from operant.evaluation.internal import as_view, result_suffix

_MODELS = f"random, {OBJECT}, a planner ({', '.join(PLANNERS)}), or a policy's file or a run's folder"
_TIMED_OUT = 124
_ON_OR_OFF = argparse.BooleanOptionalAction


def _output(text: str) -> Path:
    """Checked now, so that a long run is not lost to a typing error."""
    path = Path(text)
    try:
        result_suffix(path)
        is_writable = not path.is_dir() and path.parent.is_dir() and os.access(path.parent, os.W_OK)
    except (ValueError, OSError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not is_writable:
        raise argparse.ArgumentTypeError(f"must be a file in a folder that can be written, but is {text!r}")
    return path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 done, 1 the model, environment or a hook failed, 2 bad input, "
        f"{_TIMED_OUT} --cancel-after, {INTERRUPTED} Ctrl-C, {TERMINATED} SIGTERM."
    )
    parser.add_argument("model", metavar="MODEL", help=f"what chooses the actions: {_MODELS}")
    parser.add_argument("env", metavar="ENV", help=ANY_ENV_HELP)
    _add_episode_flags(parser.add_argument_group("episodes").add_argument)
    _add_model_flags(parser.add_argument_group("the model").add_argument)
    _add_batch_flags(parser.add_argument_group("batches and Ray").add_argument)
    _add_output_flags(parser.add_argument_group("output").add_argument)


def _add_episode_flags(add: Callable[..., object]) -> None:
    add("-e", "--episodes", type=integer, metavar="N", help="how many to play (default: the number of seeds, else 1)")
    text = "a seed for each episode, as 3,1,4, or as 100:200 for 100 to 199 (default: the trial numbers)"
    add("--seeds", type=seed_list, help=text)
    add("--trial-index-base", type=integer, metavar="N", help="the trial number of the first episode (default: 0)")
    add("--max-episode-steps", type=integer, metavar="N", help="truncate each episode after N steps (default: 100,000)")
    add("--max-episode", type=float, metavar="SECONDS", help="truncate each episode after this much wall time")
    add("--cancel-after", type=seconds(10**9), metavar="SECONDS", help="stop the whole run after this much wall time")
    text = "the edition of the rules for the default step limit, success keys and seeds (default: the newest)"
    add("--workflow-edition", metavar="NAME", help=text)
    add_params(add)
    add("--close-env", action=_ON_OR_OFF, help="close ENV at the end, if it names an environment that is already made")


def _add_model_flags(add: Callable[..., object]) -> None:
    add("--instruction", metavar="TEXT", help="the text to give to every text input in the model's spec")
    text = "how many actions to play from each chunk that the model predicts (default: 1)"
    add("--execution-horizon", type=integer, metavar="N", help=text)
    text = "predict the next chunk in a thread once N actions remain (default: 0, which turns this off)"
    add("--prefetch-lead", type=integer, metavar="N", help=text)
    text = "import the functions that the model's spec names (default: the model's own setting)"
    add("--trust-entrypoints", action=_ON_OR_OFF, help=text)
    add_planner_params(add)


def _add_batch_flags(add: Callable[..., object]) -> None:
    text = "how many episodes to play at once (default: up to 16,384)"
    add("-n", "--num-envs", type=count(10**12), metavar="N", help=text)
    add_threads(add)
    text = "play on the Ray cluster at this address, or without an address on a local Ray"
    add("--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help=text)
    add("--shards", type=count(10**12), metavar="N", help="the number of Ray tasks (default: two for each CPU)")


def _add_output_flags(add: Callable[..., object]) -> None:
    add("--json", action="store_true", help="print the whole result as JSON; the model's prints go to standard error")
    add("-o", "--output", type=_output, metavar="FILE", help="also save the result, in a .json or .csv file")
    add("--hooks", metavar="HOOKS", help=f"callbacks for the run: a RunHooks or its class, as {OBJECT}")
    add("--progress", action=_ON_OR_OFF, help="show a progress bar (default: only on a terminal)")
    text = "watch the run; BACKEND is terminal (the default), http or http:PORT for a browser, or both"
    add("--view", nargs="?", const="terminal", metavar="BACKEND", help=text)
    add("--view-source", metavar="ROLE", help="watch this image of the observation (default: the rendered frame)")
    add("--view-fps", type=float, metavar="N", help="the viewer's frames per second (default: 30)")
    add("--view-pace", type=float, metavar="N", help="slow the run down to N steps per second, for watching")


def _options(arguments: argparse.Namespace, token: CancelToken) -> RunOptions:
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(RunOptions)}
    details = {name: getattr(arguments, f"view_{name}") for name in ("source", "fps", "pace")}
    if details := {name: value for name, value in details.items() if value is not None}:
        given["view"] = dataclasses.replace(as_view(arguments.view) or operant.View(), **details)
    given |= {"hooks": None, "cancel": token}
    return RunOptions(**{name: value for name, value in given.items() if value is not None})


def _model(text: str, files: Files) -> Any:
    if text == "random":
        return RandomModel()
    if os.path.exists(text) and not text.endswith(".py"):
        from operant.cli._scoring import as_models
        from operant.learning.internal import load_lineup

        lineup = load_lineup(text)
        return as_models(lineup) if isinstance(lineup, dict) else lineup
    if not names_an_object(text):
        raise ValueError(f"MODEL must be {_MODELS} that exists, but is {text!r:.200}")
    return load_object(text, "MODEL", files)


def _evaluate(arguments: argparse.Namespace, token: CancelToken) -> RunResult:
    options = _options(arguments, token)
    files: Files = {}
    if wants_planner(arguments.model, arguments):
        env = load_env(arguments.env, files)
        model = make_planner(arguments.model, env, arguments, 0, files)
    else:
        model, env = _model(arguments.model, files), load_env(arguments.env, files)
    if arguments.hooks is not None:
        hooks = load_object(arguments.hooks, "--hooks", files)
        options = dataclasses.replace(options, hooks=hooks() if isinstance(hooks, type) else hooks)
    settings = {name: getattr(arguments, name) for name in ("num_envs", "threads", "progress", "ray", "shards")}
    return operant.run(model, env, options, params=dict(arguments.param), **settings)


@contextlib.contextmanager
def _cancelling(token: CancelToken, after: float | None) -> Iterator[list[int]]:
    """Cancel on SIGTERM, or after a time. The list receives the exit status that says which."""
    statuses: list[int] = []

    def stop(status: int) -> None:
        statuses.append(status)
        token.cancel()

    with on_sigterm(lambda: stop(TERMINATED)), contextlib.ExitStack() as stack:
        if after is not None:
            timer = threading.Timer(after, stop, [_TIMED_OUT])
            timer.start()
            stack.callback(timer.join)
            stack.callback(timer.cancel)
        yield statuses


def _report(error: BaseException) -> None:
    """A traceback helps only with the user's own code. Any other failure is caused by the arguments."""
    files = (Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__))
    if any(file.is_absolute() and not is_library(file) for file in files):
        lines = "".join(traceback.format_exception(error)).splitlines()
        print(*map(printable, lines), sep="\n", file=sys.stderr)
    else:
        notes = (note.partition("\n")[0] for note in getattr(error, "__notes__", ()))
        print_error(" ".join([describe(error), *notes]))


def run(arguments: argparse.Namespace) -> int:
    token, status = CancelToken(), 0
    # Whatever the model prints must not spoil the JSON.
    quiet = contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout)
    try:
        with _cancelling(token, arguments.cancel_after) as statuses, quiet:
            result = _evaluate(arguments, token)
    except RunCancelled as error:
        result, status = error.result, statuses[0] if statuses else 1
    except (Exception, KeyboardInterrupt) as error:
        if not hasattr(error, "partial_result"):  # it never began
            if isinstance(error, KeyboardInterrupt | BrokenPipeError):
                raise
            print_error(error)
            return 2
        result, status = error.partial_result, INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
        if status == 1:
            _report(error)
    try:
        if arguments.output is not None:
            result.save(arguments.output)
    finally:
        print(result.to_json() if arguments.json else result.summary())
    return status
