"""Train a policy with PPO, score it, and save it with its learning curve and an animation."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import operant
from operant.cli._loading import ANY_ENV_HELP, load_env, names_an_object
from operant.cli._messages import describe, print_error, print_warning
from operant.cli._options import INTERRUPTED, TERMINATED, add_params, count, integer, refusing, shell_path
from operant.cli._streams import OutputError
from operant.evaluation.internal import printable
from operant.kit.internal import names_a_file
from operant.learning import Settings, TrainResult

if TYPE_CHECKING:
    from operant.learning.internal import Trainer

_RUNS = Path("runs")
_SHORT_FLAGS = {"num_envs": ["-n"]}


def _whole(text: str) -> int:
    """Also as 2e6."""
    if found := re.fullmatch(r"(\d{1,20})(?:\.(\d{1,20}))?[eE]\+?(\d{1,2})", text):
        decimals = found[2] or ""
        if len(decimals) <= int(found[3]):
            return int(found[1] + decimals) * 10 ** (int(found[3]) - len(decimals))
    return integer(text)


def _real(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number, but is {text!r:.80}") from None


def _widths(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"(\d{1,9}( *[, ] *\d{1,9})*)?", text.strip()):
        raise argparse.ArgumentTypeError(f"must look like 64,64, or be '' for no layer, but is {text!r:.80}")
    return tuple(map(int, re.findall(r"\d+", text)))


def _folder(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("must be the path of a folder, but is empty")
    return Path(text)


_PARSERS: dict[type, tuple[Callable[[str], Any], str]] = {
    int: (_whole, "N"),
    float: (_real, "X"),
    tuple: (_widths, "N,N"),
    str: (str, "NAME"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Exit status: 0 done, 1 training failed, 2 bad input, {INTERRUPTED} Ctrl-C, {TERMINATED} SIGTERM."
    add = parser.add_argument
    add("env", nargs="?", metavar="ENV", help=f"{ANY_ENV_HELP}; with --resume, an id may be left out")
    add_params(add)
    add("-t", "--threads", type=count(4096), metavar="N", help="default: chosen while it runs")
    add("-o", "--output", type=_folder, metavar="FOLDER", help="default: runs/NAME, then runs/NAME-2")
    add("--resume", type=_folder, metavar="FOLDER", help="continue that run, with its settings and arguments")
    add("--tensorboard", action="store_true", help="also log for TensorBoard")
    add("--no-preset", dest="preset", action="store_const", const=False, help="ignore the settings tuned for this id")

    add = parser.add_argument_group(
        "settings", "A preset or a Python environment may have other defaults."
    ).add_argument
    defaults = Settings()
    for field in dataclasses.fields(Settings):
        default = defaults[field.name]
        flags = *_SHORT_FLAGS.get(field.name, ()), "--" + field.name.replace("_", "-")
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text = (field.metadata["help"] + ("" if default is None else f" (default: {shown})")).replace("%", "%%")
        if default is None or isinstance(default, bool):
            add(*flags, action=argparse.BooleanOptionalAction, help=text)
        else:
            parse, metavar = _PARSERS[type(default)]
            add(*flags, type=parse, metavar=metavar, help=text)


def run(arguments: argparse.Namespace) -> int:
    from operant.learning.internal import TrainRequest, prepared

    if arguments.env is None:
        arguments.env = _stored_id(arguments.resume)
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Settings)}
    with contextlib.ExitStack() as stack:
        with refusing():
            env = load_env(arguments.env, {})
            output = arguments.output
            if output is None and arguments.resume is None:
                output = stack.enter_context(_new_folder(_run_name(arguments.env)))
            request = TrainRequest(
                env=env,
                settings={name: value for name, value in given.items() if value is not None},
                params=dict(arguments.param),
                threads=arguments.threads,
                output=output,
                resume=arguments.resume,
                preset=arguments.preset,
                tensorboard=arguments.tensorboard,
            )
        trainer = None
        try:
            with refusing():
                trainer = stack.enter_context(prepared(request))
            result = _run_with_bar(trainer)
        except KeyboardInterrupt:
            if trainer is not None:
                print(f"Stopped. {_how_to_resume(trainer, arguments)}", file=sys.stderr)
            raise
        except Exception as error:
            if trainer is None and not isinstance(error, operant.learning.NotFiniteError | operant.StepError):
                raise
            print_error(error)
            return 1
        _report(trainer, result, env, arguments.threads)
    return 0


def _stored_id(folder: Path | None) -> str:
    """Only a registered id is taken from a run, since anything else would mean running code that a file names."""
    from operant.learning.internal import read_run

    if folder is None:
        raise operant.ConfigError("name the environment to train on, as in: operant train CartPole-v1")
    experiment = read_run(folder).experiment
    if experiment.id is None or experiment.id not in operant.list_envs():
        raise operant.ConfigError(f"name the environment again, since {experiment.environment!r:.80} is not an id here")
    return experiment.id


def _run_with_bar(trainer: Trainer) -> TrainResult:
    from operant.cli._progress import TrainingBar

    with contextlib.closing(TrainingBar(trainer.ppo.steps, trainer.experiment.settings.steps)) as bar:
        trainer.listeners.append(bar.add)
        return trainer.run(None)


def _run_name(env: str) -> str:
    """The id without its namespace, or the file's stem."""
    if names_a_file(env) or (names_an_object(env) and ".py:" in env):
        name = Path(re.sub(r":[\w.]+$", "", env)).stem
    else:
        name = re.split("[:/]", env)[-1]
    return re.sub(r"[^\w.-]", "_", name).lstrip(".")[:60] or "run"


@contextlib.contextmanager
def _new_folder(name: str) -> Iterator[Path]:
    """runs/NAME, or the first of NAME-2, NAME-3 and so on that is free. It is removed again if it stays empty."""
    from operant.learning.internal import created

    with created(_RUNS):
        for number in itertools.count(1):
            folder = _RUNS / (name if number == 1 else f"{name}-{number}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir()  # of two commands at once, only one succeeds
                break
        try:
            yield folder
        finally:
            with contextlib.suppress(OSError):
                folder.rmdir()


def _how_to_resume(trainer: Trainer, arguments: argparse.Namespace) -> str:
    words = ["operant", "train", shell_path(arguments.env), "--resume", shell_path(str(trainer.folder))]
    words += ["--threads", str(arguments.threads)] if arguments.threads else []
    words += ["--tensorboard"] if arguments.tensorboard else []
    return f"To continue:\n\n  {' '.join(words)}"


def _report(trainer: Trainer, result: TrainResult, env: Any, threads: int | None) -> None:
    """The run is saved by now, so a failure to score or to draw it is only a warning."""
    from operant.cli._animation import can_render, could_render, one_world, save_episode
    from operant.cli._scoring import score
    from operant.learning.internal import ANIMATION, run_files

    assert trainer.folder is not None
    name = printable(trainer.experiment.environment)
    print(f"Trained on {name} for {result.steps:,} steps in {result.seconds:,.2f} s.\n", flush=True)
    if trainer.has_other_parameters:
        env = trainer.ppo.envs
    params = {} if env is trainer.ppo.envs else trainer.params
    failure = "the policy could not be scored"
    try:
        scores = score(trainer, env, threads)
        print(scores, end="\n\n", flush=True)
        failure = "there is no animation, since rendering failed"
        if could_render(trainer.ppo.envs):
            with one_world(env, params, result.policy) as envs:
                if can_render(envs):
                    save_episode(trainer.folder / ANIMATION, envs, result.policy, scores.seeds[0], scores.first_length)
    except OutputError:
        raise
    except Exception as error:
        print_warning(f"{failure}: {describe(error)}", error)
    finally:
        print("Wrote")
        for path in run_files(trainer.folder):
            print(f"   {printable(str(path))}")
