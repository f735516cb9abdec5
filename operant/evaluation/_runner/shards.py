"""Shares a run's episodes out over Ray by trial, and merges them into the result that one process would give."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cloudpickle
import numpy as np

from operant.adapters.internal import RemoteError
from operant.evaluation._options import as_view
from operant.evaluation._result.infos import join_infos
from operant.evaluation._result.result import RunResult
from operant.evaluation._result.telemetry import Telemetry
from operant.evaluation._rollout.loop import check_cancelled
from operant.evaluation._runner.ray_tasks import Finished, RayTasks, chosen_wait
from operant.evaluation._runner.session import FirstError, RunArguments, Session, emit_warning
from operant.evaluation._viewer.progress import ProgressBar
from operant.evaluation.cluster import connected, host_and_port, import_ray

_MAX_SHARDS = 100_000


class Shard(NamedTuple):
    """A failure is returned and not raised, since Ray would wrap it and drop the episodes that had finished."""

    result: RunResult | None
    telemetry: Telemetry
    failure: RemoteError | None = None


def _play_shard(payload: bytes, first: int, count: int, seeds: Sequence[int] | None) -> Shard:
    """On a worker. Loading the payload compiles any kernel in it for this machine."""
    telemetry = Telemetry()
    try:
        arguments = cloudpickle.loads(payload)
        options = replace(arguments.options, episodes=count, seeds=seeds)
        session = Session(replace(arguments, options=options, first=first), emit=lambda _: None)
        telemetry = session.telemetry
        return Shard(session.play(), telemetry)
    except Exception as error:
        return Shard(vars(error).pop("partial_result", None), telemetry, RemoteError(error))


def _payload(arguments: RunArguments) -> bytes:
    try:
        return cloudpickle.dumps(arguments)
    except Exception as cause:
        for name in "model", "env", "params":
            try:
                cloudpickle.dumps(getattr(arguments, name))
            except Exception:
                raise TypeError(
                    f"{name} cannot be pickled, so it cannot be sent to Ray's workers: {cause}. "
                    "Pass the model's class, or a function that makes the environment, and each worker builds its own."
                ) from cause
        raise


def run_on_ray(arguments: RunArguments, address: str | bool, shards: int | None) -> RunResult:
    options = arguments.options
    if options.hooks is not None or as_view(options.view) is not None:
        name = "view" if options.hooks is None else "hooks"
        raise ValueError(f"{name} cannot be used with ray, since the episodes are played in other processes")
    host_and_port(address)
    chosen_wait()
    if shards is not None and shards > _MAX_SHARDS:
        raise ValueError(f"shards must be at most {_MAX_SHARDS:,}, but is {shards:,}")
    import_ray()
    no_episodes = replace(options, episodes=0, seeds=None, cancel=None, close_env=False)
    dry_run = replace(arguments, options=no_episodes, progress=False)
    # A run of no episodes checks everything here, before Ray is asked for anything.
    session = Session(dry_run)
    empty = session.play()
    pinned = replace(no_episodes, workflow_edition=empty.workflow_edition)
    payload = _payload(replace(dry_run, env=session.env, options=pinned))

    began, errors = time.perf_counter(), FirstError()
    done: dict[int, Shard] = {}
    if options._count:
        errors.attempt(lambda: _gather(arguments, payload, address, shards, done))
    result = _merged(empty, [done[first] for first in sorted(done)], options._count, time.perf_counter() - began)
    errors.attempt(*(partial(emit_warning, text) for text in result.advisories if text not in empty.advisories))
    errors.attempt(arguments.close_env)
    return errors.return_or_raise(result)


def _spans(total: int, shards: int) -> Iterator[tuple[int, int]]:
    shards = min(total, shards)
    return itertools.pairwise(total * k // shards for k in range(shards + 1))


def _gather(
    arguments: RunArguments, payload: bytes, address: str | bool, shards: int | None, done: dict[int, Shard]
) -> None:
    """Fill ``done`` with each shard, by its first index, as it arrives."""
    options = arguments.options
    check_cancelled(options)
    with (
        connected(address) as ray,
        contextlib.closing(ProgressBar(options._count)) as progress,
        # Ray sets OMP_NUM_THREADS from a task's CPUs, which holds the engine to its share.
        contextlib.closing(RayTasks(ray, _play_shard, arguments.threads or 1)) as tasks,
    ):
        shared, finished = ray.put(payload), 0
        for start, stop in _spans(options._count, shards or 2 * max(1, tasks.slots)):
            seeds = None if options.seeds is None else options.seeds[start:stop]
            tasks.submit(start, shared, start, stop - start, seeds)
        while tasks.pending:
            check_cancelled(options)
            ended = tasks.watch_nodes() or tasks.wait(0.05)
            done.update((task.index, task.value) for task in ended if task.error is None)
            for task in ended:
                _raise_failure(task)
                finished += task.value.result.requested
            if arguments.progress:
                progress.show(finished)


def _raise_failure(task: Finished) -> None:
    if task.error is not None:
        raise task.error
    if task.value.failure is not None:
        error = task.value.failure.rebuild()
        if task.node is not None:
            error.add_note(f"This was on the Ray node {task.node}.")
        raise error


def _merged(empty: RunResult, shards: list[Shard], requested: int, seconds: float) -> RunResult:
    results, telemetry = [empty, *(shard.result for shard in shards if shard.result)], Telemetry()
    for shard in shards:
        for name, histogram in shard.telemetry.items():
            telemetry[name].merge(histogram)
    return replace(
        empty,
        columns={name: np.concatenate([result.columns[name] for result in results]) for name in empty.columns},
        info_columns=join_infos([each.info_columns for each in results], [len(each.episodes) for each in results]),
        requested=requested,
        duration_s=seconds,
        telemetry=telemetry.timings(),
        advisories=tuple(dict.fromkeys(text for result in results for text in result.advisories)),
    )
