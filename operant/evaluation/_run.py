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
    """Score a model over seeded episodes, and return the result of each with their statistics.

    The episodes are played side by side on a batch of worlds. An episode is defined by its seed and trial number, and
    never by the world that plays it, so the result is the same on one world, on thousands or on a cluster.

    Parameters
    ----------
    model : Policy, function, Model, planner, class or dict
        What chooses the actions. The simplest model is a function from a batch of observations to a batch of actions.
        "Models" in docs/reference/evaluation.md#models lists every kind. In a game, one model plays every agent, and a
        dict ``{agent: model}`` gives each agent its own.
    env : str, Kernel class, description, environment or function
        What to play. The table below lists every kind.
    options : RunOptions, optional
        How many episodes to play, with which seeds, limits and hooks. The default is one episode with seed 0.
    num_envs : int, optional
        The most episodes to play at once. The table below gives the defaults. A model that clears its memory in
        ``reset()`` plays one at a time, as docs/reference/evaluation.md#models-with-memory explains.
    threads : int, optional
        The threads that step a native environment, as in ``operant.make``. A planner that was given no ``threads`` of
        its own uses this number too.
    params : dict, optional
        Arguments for the environment, such as ``{"gravity": 1.62}``, if the run builds it.
    progress : bool, optional
        Whether a run that lasts over a second shows a progress bar. By default it does if standard error is a terminal.
    ray : bool or str
        Share the episodes out over Ray. ``True`` uses the Ray that this process is connected to, or else starts a local
        one for the length of the run. A string is a cluster's address, such as ``"head:6379"`` or ``"auto"``.
    shards : int, optional
        With ``ray``, the number of tasks to split the episodes into, up to 100,000. The default is twice as many as the
        cluster can run at once.

    Returns
    -------
    RunResult
        Every episode, in index order.

    Raises
    ------
    TypeError, ValueError
        If an argument cannot work. This is raised before any reset or hook.
    ConfigError
        If a ``Policy`` was made for other spaces, or a planner is given a Python environment.
    RunCancelled
        If the token in ``options.cancel`` was cancelled.

    Notes
    -----
    **Environments.** The run closes an environment that it builds, and closes yours only with ``close_env``.

    | ``env`` | Default ``num_envs`` |
    |---|---|
    | An Operant id, a ``Kernel`` class or a description | Up to 4,096; 16,384 with one ``Policy``; 64 with a planner |
    | Any other Gymnasium id | Up to 64; 16 if an observation has over 1,024 values |
    | A function that makes a Gymnasium or PettingZoo parallel environment | The same |
    | What ``operant.make``, ``operant.make_multi`` or ``operant.emulate`` returned, without wrappers | Its own size |
    | One Gymnasium or PettingZoo parallel environment | 1 |

    - An id that both libraries have, such as ``"CartPole-v1"``, means Operant's. For Gymnasium's, pass
      ``lambda: gym.make("CartPole-v1")``. The toy-text ids, such as ``"FrozenLake-v1"``, are the exception: they mean
      Gymnasium's, with a warning, unless the model is a ``Policy`` or a planner. ``"operant/FrozenLake-v1"`` is always
      Operant's.
    - A Python environment is run through ``operant.emulate``, so its spaces must be ones that emulation supports. The
      model still sees the environment's own nested observations. To use more cores, pass
      ``operant.emulate(env_fn, 64, workers=4)``. A negative seed reaches it as the unsigned integer with the same
      64 bits.
    - All worlds must be alike, since any of them may play any episode. A native batch whose worlds have different
      parameters is refused.

    **Scheduling.** A free world takes the lowest episode index that has not started, and every episode that starts is
    played to its end, so short episodes gain no weight. The model is given only the episodes that are still going, so
    its batch shrinks towards the end of a run.

    **Reproducibility.** Apart from timings, the result does not depend on ``num_envs``, ``threads`` or ``shards``, as
    long as the model treats each row of a batch independently and takes its randomness from ``context.predict_seed``.
    That holds for a ``Policy`` and for the planners. A matrix library such as PyTorch's may round differently at
    different batch sizes, so fix ``num_envs`` to repeat the score of any other neural network bit for bit.

    **Several agents.** Each call of a model is for one agent, which ``context.agent`` names, and an agent that has left
    is no longer asked. Rewards are dicts by agent. An episode ends when it has ended for every agent. It is terminated
    if all of them were, and truncated if any was. An orbital game also has a single-agent form, which is what one model
    plays. To play every vehicle, pass a dict of models or ``operant.make_multi(config, n)``.

    **Failures.** An exception from the model, the environment or a hook, or Ctrl-C, stops the run and propagates
    unchanged. Before that, the model's ``on_episode_end`` is called for each open episode, ``on_run_end`` fires, and
    the run closes its threads, its port and the environments that it built. The exception gains an attribute
    ``partial_result``, a ``RunResult`` with every episode that had finished.

    Examples
    --------
    >>> import operant
    >>> def balance(observations):  # a batch in, a batch out
    ...     return observations[:, 2] + observations[:, 3] > 0
    >>> result = operant.run(balance, "CartPole-v1", operant.RunOptions(episodes=1000))
    >>> result.num_episodes, result.mean_reward > 400
    (1000, True)

    Any episode can be played again from its seed:

    >>> worst = result.episodes[result.columns["reward"].argmin()]
    >>> replay = operant.run(balance, "CartPole-v1", operant.RunOptions(seeds=[worst.seed]))
    >>> replay.mean_reward == worst.reward
    True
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
