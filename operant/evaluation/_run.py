"""``operant.run``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from operant._utils.validation import Instance, Integer, OrNone
from operant.evaluation._options import FLAG, RunOptions, checked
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
        A ``Policy``, a function from a batch of observations to a batch of actions, a ``Model``, an object with
        a predict method, a Stable-Baselines3 model, a planner, a scripted orbital policy, or a class that makes one.
        In a game it plays every agent, unless it is a dict of these by agent.
    env
        An id (Operant's, else Gymnasium's), a ``Kernel`` class, a description, a vector environment from
        ``make``, ``make_multi`` or ``emulate``, a Gymnasium environment, or a function that makes one.
        A bare toy-text id, such as ``FrozenLake-v1``, is Gymnasium's unless the model is a ``Policy`` or a planner.
    options : RunOptions, optional
    num_envs : int, optional
        The most episodes to play at once. By default up to 4,096, 16,384 for one ``Policy``, or 64 with a planner.
        Of a Python environment it is up to 64, or 16 if its observations are large.
        A policy with a ``reset()`` plays one at a time.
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
    from operant.evaluation._runner.session import RunArguments, Session
    from operant.evaluation._viewer.progress import on_terminal

    options = checked(options, "options", OrNone(Instance(RunOptions))) or RunOptions()
    checked(params, "params", OrNone(Instance(Mapping, wanted="a dict of the environment's arguments")))
    checked(progress, "progress", OrNone(FLAG))
    checked(ray, "ray", Instance(bool, str, wanted="True, False or a cluster's address"))
    num_envs = checked(num_envs, "num_envs", OrNone(Integer(1)))
    threads = checked(threads, "threads", OrNone(Integer(1)))
    shards = checked(shards, "shards", OrNone(Integer(1)))
    check_memory(options._count)
    if progress is None:
        progress = on_terminal()
    arguments = RunArguments(model, env, options, num_envs, threads, params or {}, progress)
    if ray is not False:
        from operant.evaluation._runner.shards import run_on_ray

        return run_on_ray(arguments, ray, shards)
    if shards is not None:
        raise ValueError(f"shards is {shards}, but only a run with ray=True or an address has shards")
    return Session(arguments).play()
