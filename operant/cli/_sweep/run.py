"""Hands a sweep's seeds to workers, and keeps its folder."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from tqdm import tqdm

from operant._utils.terminal import printable
from operant.cli._loading import load_env, names_python_code
from operant.cli._messages import print_error
from operant.cli._progress import TrainingBar
from operant.cli._ray_workers import run_jobs_on_ray
from operant.cli._sweep.job import Files, RemoteJob, SeedJob
from operant.cli._sweep.plan import make_plan, resumed_request, save_opponents, with_loaded_opponents, with_seed
from operant.cli._sweep.record import DONE, FAILED, RECORD, Record, SeedResult, seed_folder
from operant.cli._sweep.report import NUMBERS, print_scores, write_curve
from operant.cli._workers import Outcome, run_jobs, share_cpus
from operant.engine import ConfigError
from operant.evaluation.cluster import connected, host_and_port, import_ray
from operant.evaluation.internal import chosen_wait
from operant.learning.internal import CHECKPOINT, CURVE, TrainRequest, check_unused, created, locked, read_run


@dataclass(frozen=True)
class SweepRequest:
    run: TrainRequest  # without a seed, and with the sweep's own folder
    env_text: str  # from which ``run.env`` was loaded
    seeds: Sequence[int] | None  # ``None`` to resume with the record's
    ray: str | bool
    resume_command: str


def run_sweep(sweep: SweepRequest) -> int:
    """Returns the exit status."""
    if sweep.ray:
        host_and_port(sweep.ray)
        chosen_wait()
        import_ray()
    folder, load = Path(sweep.run.resume or sweep.run.output or ""), _loader(sweep)
    with created(folder), locked(folder):
        request, record = _begin(sweep, folder) if sweep.run.resume is None else _resume(sweep, folder)
        seeds = [seed for seed, result in record.results.items() if result.status != DONE]
        with connected(sweep.ray) if sweep.ray and seeds else contextlib.nullcontext() as ray:
            if sweep.run.resume is None:
                save_opponents(folder, record.plan, request)
            record.write(folder)
            request = replace(request, env=None)
            jobs = [SeedJob(load, with_seed(request, seed), seed_folder(folder, seed)) for seed in seeds]
            # Python code may keep a state in its modules, which must not pass from one seed to the next.
            reuse = not record.plan.emulated and not names_python_code(sweep.env_text)
            try:
                with contextlib.closing(_Bookkeeper(folder, record, seeds)) as keeper:
                    _run(jobs, keeper, request.threads, ray, reuse)
            except KeyboardInterrupt:
                _print_stopped(record, sweep.resume_command)
                raise
            except ConnectionError as error:  # the cluster has no node left
                print_error(error)
                _print_stopped(record, sweep.resume_command)
                return 1
        write_curve(folder, record)
        _report(folder, record)
    if failed := len(record.results) - len(record.done()):
        print(f"\n{failed:,} of {len(record.results):,} failed. To try again:", file=sys.stderr)
        print(f"\n  {sweep.resume_command}", file=sys.stderr)
    return 1 if failed else 0


def _print_stopped(record: Record, resume_command: str) -> None:
    done = f"{len(record.done()):,} of {len(record.results):,} seeds done"
    print(f"Stopped, with {done}. To continue:\n\n  {resume_command}", file=sys.stderr)


def _loader(sweep: SweepRequest) -> Callable[[], Any]:
    """Python code is run again where it can be found. A kernel travels as source, and is in this machine's cache."""
    if names_python_code(sweep.env_text) and not sweep.ray:
        return partial(load_env, sweep.env_text, {})
    try:
        return partial(pickle.loads, cloudpickle.dumps(sweep.run.env))
    except Exception as cause:
        raise TypeError(
            f"ENV cannot be pickled, so it cannot be sent to Ray's workers: {cause}. "
            "Name a function that makes the environment, which each worker then calls."
        ) from cause


def _begin(sweep: SweepRequest, folder: Path) -> tuple[TrainRequest, Record]:
    assert sweep.seeds is not None
    for path in folder / RECORD, folder / NUMBERS, *(seed_folder(folder, seed) for seed in sweep.seeds):
        if os.path.lexists(path):
            raise ConfigError(
                f"{str(folder)!r} already holds a sweep's {path.name}. Resume that sweep, or choose another folder."
            )
    check_unused(folder)
    request = with_loaded_opponents(sweep.run)
    return request, Record(make_plan(request, sweep.seeds), dict.fromkeys(sweep.seeds, SeedResult()))


def _resume(sweep: SweepRequest, folder: Path) -> tuple[TrainRequest, Record]:
    record = Record.read(folder)
    try:
        request = resumed_request(sweep.run, sweep.seeds, folder, record)
    except ConfigError as cause:
        raise ConfigError(f"cannot resume {str(folder)!r}: {cause}") from cause
    for seed, result in record.results.items():
        if result.status != DONE or not _is_finished(seed_folder(folder, seed), seed):
            record.results[seed] = SeedResult()
    return request, record


def _is_finished(folder: Path, seed: int) -> bool:
    """If it cannot be read, the seed's job will say why."""
    try:
        run = read_run(folder)
    except (ConfigError, OSError):
        return False
    return run.finished and run.experiment.settings.seed == seed


class _Bookkeeper:
    """Listens to the jobs of these seeds."""

    def __init__(self, folder: Path, record: Record, seeds: list[int]) -> None:
        self._folder, self._record, self._seeds = folder, record, seeds
        self._each = record.plan.settings["steps"]
        self._steps = dict.fromkeys(record.done(), self._each)
        self._saved: dict[int, int] = {}  # the steps of the files that came back
        self._bar = TrainingBar(sum(self._steps.values()), self._each * len(record.results))

    def __call__(self, index: int, message: int | Files | Outcome) -> None:
        seed = self._seeds[index]
        if isinstance(message, Files):
            if message.steps >= self._saved.get(seed, 0):  # a run whose worker was lost starts over
                message.write(seed_folder(self._folder, seed))
                self._saved[seed] = message.steps
        elif isinstance(message, int):
            self._advance(seed, message)
        elif not message.stopped:
            self._record.results[seed] = message.value or SeedResult(FAILED, error=message.error)
            self._record.write(self._folder)
            self._advance(seed, self._each)
            if message.error is not None:
                with tqdm.external_write_mode(sys.stderr):
                    print_error(f"seed {seed}: {message.error}")

    def _advance(self, seed: int, steps: int) -> None:
        self._steps[seed] = min(steps, self._each)
        self._bar.reach(sum(self._steps.values()))

    def close(self) -> None:
        self._bar.close()


def _run(jobs: list[SeedJob], keeper: _Bookkeeper, threads: int | None, ray: ModuleType | None, reuse: bool) -> None:
    def using(job: SeedJob, share: int | None) -> SeedJob:
        return replace(job, request=replace(job.request, threads=share))

    if ray is None:
        workers, shares = share_cpus(len(jobs), threads)
        run_jobs(list(map(using, jobs, shares)), keeper, workers, reuse=reuse)
    else:
        remote = [RemoteJob(using(job, threads or 1), Files.read(job.folder)) for job in jobs]
        run_jobs_on_ray(ray, remote, keeper, threads or 1, reuse=reuse)


def _report(folder: Path, record: Record) -> None:
    print_scores(record)
    print("\nWrote")
    for path in folder / RECORD, folder / NUMBERS, folder / CURVE:
        if path.exists():
            print(f"   {printable(str(path))}")
    for seed in record.results:
        if (seed_folder(folder, seed) / CHECKPOINT).exists():
            print(f"   {printable(str(seed_folder(folder, seed)))}{os.sep}")
