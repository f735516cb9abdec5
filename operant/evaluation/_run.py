"""``operant.run``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from operant.evaluation._options import RunOptions, of_type, whole
from operant.evaluation._result.result import RunResult


def run(
    model: Any,
    env: Any,
    options: RunOptions | None = None,
    *,
    num_envs: int | None = None,
    threads: int | None = None,
    params: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    ray: bool | str = False,
    shards: int | None = None,
) -> RunResult:
    """Score a model over seeded episodes, with the same result on any number of worlds, threads or machines.

    Parameters
    ----------
    model
        A function from a batch of observations to a batch of actions, a ``Model``, a class that makes one,
        or for several agents a dict of these by agent.
    env
        An id (Operant's, else Gymnasium's), a ``Kernel`` class, a description, a vector environment from
        ``make``, ``make_multi`` or ``emulate``, a Gymnasium environment, or a function that makes one.
    options : RunOptions, optional
    num_envs : int, optional
        The most episodes to play at once. By default up to 4,096, or of a Python environment up to 64,
        or 16 if its observations are large.
    threads : int, optional
        As in ``make``.
    params : dict, optional
        Arguments for the environment that the run builds.
    progress : bool, optional
        Whether a long run shows a bar. By default it does if standard error is a terminal.
    ray : bool or str
        Share the episodes out over Ray. ``True`` uses this process's Ray if it has one, and otherwise
        starts a private one on loopback for the length of the run. A string is a cluster's address.
    shards : int, optional
        With ``ray``, how many tasks to make. By default, two for each of the cluster's CPUs.

    Raises
    ------
    TypeError, ValueError
        Before any reset or hook, for an argument that cannot work.
    RunCancelled
        If ``options.cancel`` was cancelled. It, and whatever else stops a run that has begun, carries the
        finished episodes as ``partial_result``.
    """
    # Here, so that a program that scores nothing does not wait for them in ``import operant``.
    from operant.evaluation._rollout.loop import check_memory
    from operant.evaluation._runner.session import Job, Session
    from operant.evaluation._viewer.progress import on_terminal

    options = RunOptions() if options is None else options
    of_type(options, "options", RunOptions, "a RunOptions")
    of_type(params, "params", Mapping | None, "a dict of the environment's arguments")
    of_type(progress, "progress", bool | None, "True, False or None")
    of_type(ray, "ray", bool | str, "True, False or a cluster's address")
    num_envs, threads, shards = (
        None if value is None else whole(value, name, 1)
        for name, value in (("num_envs", num_envs), ("threads", threads), ("shards", shards))
    )
    check_memory(options._count)
    job = Job(model, env, options, num_envs, threads, params or {}, on_terminal() if progress is None else progress)
    if ray is False:
        if shards is not None:
            raise ValueError(f"shards is {shards}, but only a run with ray=True or an address has shards")
        return Session(job).play()
    from operant.evaluation._runner.shards import run_on_ray

    return run_on_ray(job, ray, shards)
