"""Train a policy with PPO, score it, and save it with its learning curve and an animation."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import operant
from operant._utils.terminal import printable
from operant.cli._loading import load_env, names_an_object
from operant.cli._messages import describe, print_error, print_warning
from operant.cli._options import refusing, shell_path
from operant.cli._stopping import INTERRUPTED, TERMINATED
from operant.cli._streams import OutputError
from operant.cli._train_flags import add_flags, given_settings
from operant.kit.internal import names_a_file
from operant.learning import TrainResult

if TYPE_CHECKING:
    from operant.learning.internal import Trainer, TrainRequest

_RUNS = Path("runs")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Exit status: 0 done, 1 training failed, 2 bad input, {INTERRUPTED} Ctrl-C, {TERMINATED} SIGTERM."
    add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from operant.learning.internal import TrainRequest

    is_sweep = _is_sweep(arguments)
    if arguments.env is None and arguments.resume is None and isinstance(arguments.ray, str):
        raise operant.ConfigError(f"--ray took {arguments.ray!r:.80} as its address. Name the environment before it.")
    if arguments.env is None:
        arguments.env = _stored_id(arguments.resume, is_sweep)
    with contextlib.ExitStack() as stack:
        with refusing():
            env = load_env(arguments.env, {})
            output = arguments.output
            if output is None and arguments.resume is None:
                output = stack.enter_context(_new_folder(_run_name(arguments.env)))
            request = TrainRequest(
                env=env,
                settings=given_settings(arguments),
                params=dict(arguments.param),
                threads=arguments.threads,
                output=output,
                resume=arguments.resume,
                preset=arguments.preset,
                tensorboard=arguments.tensorboard,
                policies=arguments.policy,
                opponents=arguments.opponent,
            )
        command = _resume_command(output or arguments.resume, arguments)
        return _run_many(request, arguments, command) if is_sweep else _run_one(request, command)


def _is_sweep(arguments: argparse.Namespace) -> bool:
    """Whether there are many seeds. Flags that contradict the answer are refused."""
    from operant.cli._sweep.record import RECORD

    resume, output = arguments.resume, arguments.output
    is_sweep = arguments.seeds is not None if resume is None else (resume / RECORD).exists()
    if is_sweep and arguments.seed is not None:
        raise operant.ConfigError("--seed is for a single run, and a sweep has --seeds. Give only one of them.")
    if is_sweep and resume is not None and output is not None and output.resolve() != resume.resolve():
        raise operant.ConfigError("a sweep is resumed in its own folder, so leave out --output, or copy the folder")
    if not is_sweep and resume is not None and (arguments.seeds is not None or arguments.ray):
        raise operant.ConfigError(f"--seeds and --ray are for a sweep, but {str(resume)!r} has no {RECORD}")
    if not is_sweep and arguments.ray:
        raise operant.ConfigError("--ray gives each seed to a worker, so it needs --seeds, as in --seeds 0:10")
    if not is_sweep and output is not None and (output / RECORD).exists():
        raise operant.ConfigError(f"{str(output)!r} already holds a sweep's {RECORD}. Choose another folder.")
    return is_sweep


def _run_many(request: TrainRequest, arguments: argparse.Namespace, resume_command: str) -> int:
    from operant.cli._sweep.run import SweepRequest, run_sweep

    try:
        return run_sweep(SweepRequest(request, arguments.env, arguments.seeds, arguments.ray or False, resume_command))
    except (operant.learning.NotFiniteError, operant.StepError) as error:  # in the first steps of every seed tried
        print_error(error)
        return 1


def _run_one(request: TrainRequest, resume_command: str) -> int:
    from operant.learning.internal import prepared

    with contextlib.ExitStack() as stack:
        trainer = None
        try:
            with refusing():
                trainer = stack.enter_context(prepared(request))
            result = _run_with_bar(trainer)
        except KeyboardInterrupt:
            if trainer is not None:
                print(f"Stopped. To continue:\n\n  {resume_command}", file=sys.stderr)
            raise
        except Exception as error:
            if trainer is None and not isinstance(error, operant.learning.NotFiniteError | operant.StepError):
                raise
            print_error(error)
            return 1
        _report(trainer, result, request.env, request.threads)
    return 0


def _stored_id(folder: Path | None, is_sweep: bool) -> str:
    """Only a registered id is taken from a run, since anything else would mean running code that a file names."""
    from operant.cli._sweep.record import Record
    from operant.learning.internal import read_run

    if folder is None:
        raise operant.ConfigError("name the environment to train on, as in: operant train CartPole-v1")
    experiment = Record.read(folder).plan if is_sweep else read_run(folder).experiment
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


def _resume_command(folder: Path, arguments: argparse.Namespace) -> str:
    words = ["operant", "train", shell_path(arguments.env), "--resume", shell_path(folder)]
    if arguments.threads:
        words += ["--threads", str(arguments.threads)]
    if arguments.tensorboard:
        words.append("--tensorboard")
    if arguments.ray:
        words += ["--ray"] if arguments.ray is True else ["--ray", shell_path(arguments.ray)]
    return " ".join(words)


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
            with one_world(env, params, trainer.lineup) as envs:
                if can_render(envs):
                    save_episode(trainer.folder / ANIMATION, envs, trainer.lineup, scores.seeds[0], scores.first_length)
    except OutputError:
        raise
    except Exception as error:
        print_warning(f"{failure}: {describe(error)}", error)
    finally:
        print("Wrote")
        for path in run_files(trainer.folder):
            print(f"   {printable(str(path))}")
