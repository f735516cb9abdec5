"""``operant.train``."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from operant._utils.validation import must_be
from operant.engine import ConfigError
from operant.learning._train_result import TrainResult
from operant.learning._train_state import TrainState


def train(
    env: Any,
    *,
    steps: int | None = None,
    seed: int | None = None,
    params: Mapping[str, Any] | None = None,
    num_envs: int | None = None,
    threads: int | None = None,
    output: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | None = None,
    callback: Callable[[TrainState], object] | None = None,
    preset: bool | None = None,
    tensorboard: bool = False,
    policies: Mapping[Any, str | int] | None = None,
    opponents: Mapping[Any, Any] | None = None,
    **settings: Any,
) -> TrainResult:
    """Train a policy with PPO, and return it with the history of its training.

    The forward and backward passes are compiled, so PyTorch is not needed. The same settings give the same weights on
    any number of threads and on any CPU. Action masks are respected, whether they come in ``info["action_mask"]`` or
    under an observation's ``action_mask`` key. See docs/guides/training.md for an introduction.

    Parameters
    ----------
    env : str, type, description, callable, list or vector environment
        What to train on:

        - An id of Operant's, or else of Gymnasium's.
        - A ``Kernel`` class, or a description such as a wrapped id, a lattice task or an orbital scenario.
        - A function that makes a Gymnasium or PettingZoo parallel environment, or a list of such functions.
        - A batch from ``operant.make``, ``operant.make_multi`` or ``operant.emulate``. It is reseeded and left open.
    steps : int, optional
        How many steps to take, by all agents of all worlds together. Training ends with the update that reaches them.
        ``operant.learning.Settings`` has the default of this and of the other hyperparameters.
    seed : int, optional
        The seed of the initial weights, the worlds, the actions and the minibatches. A new run uses 0.
    params : dict, optional
        The environment's own arguments, such as ``{"g": 5}``.
    num_envs : int, optional
        How many worlds are played at once. A batch or a list of functions sets this by its size.
    threads : int, optional
        How many threads to use. By default the number is chosen from measured times. Each thread needs 64 worlds and
        128 rows of a minibatch, or up to 400 rows with a grid's embeddings, so raise ``num_envs`` and ``minibatch`` on
        a machine with many cores.
    output : str or Path, optional
        A folder for the policy, the history, the learning curve, the settings and a checkpoint. The files are written
        when training starts, about twice a minute, and whenever it stops, also by an error or Ctrl-C. Each is replaced
        atomically, so you can open it while the run goes on. A folder that already holds a run, or that another
        process is training in, is refused. See docs/reference/formats.md#training-runs for the files.
    resume : str or Path, optional
        The ``output`` folder of an earlier run, to continue it. The run goes on in that folder. If you also give
        ``output``, it goes on there and leaves the first folder as it is. See the notes below.
    callback : callable, optional
        A function that is called with a ``TrainState`` after each update. Training stops if it returns ``True``. Any
        other value, such as the count that ``file.write`` returns, lets training go on.
    preset : bool, optional
        Many registered ids have a preset: settings that score better or sooner with the task's default arguments.
        Your own settings override the preset, and ``False`` ignores it. See ``operant/learning/presets.toml``.
    tensorboard : bool
        Whether to log each column of the history as a TensorBoard scalar, in the output folder. It needs the
        ``tensorboard`` extra, and ``tensorboard --logdir FOLDER`` shows the curves. Pass it again when you resume, and
        they continue from the checkpoint. A stretch that was trained without it stays blank.
    policies : dict, optional
        Which agents share a policy, as a name (a string or an integer) for each of some agents. Agents with the same
        name share a policy and must have equal spaces. Agents that you leave out share with those of equal spaces.
        A shared policy is told which agent is acting.
    opponents : dict, optional
        The agents that do not learn, whether rivals or partners, and what plays each: a ``Policy``, the path of a
        policy's file or of a run's folder, or ``"random"``, which draws uniformly from the allowed actions.
        ``operant.RandomModel()`` means the same. A policy is copied and never changes. It samples its actions in
        training, and takes the most likely ones when it is scored. A planner or another Python model cannot be an
        opponent, because rollouts are played in compiled code. Given the run's folder, the commands ``operant run``
        and ``operant show`` play the trained agents against the same opponents.
    **settings
        Any other field of ``operant.learning.Settings``, such as ``learning_rate`` or ``hidden``.

    Returns
    -------
    TrainResult
        The policy, the history and the settings that were used.

    Raises
    ------
    ConfigError
        Before any training, if an argument cannot work or conflicts with the run that is resumed.
    NotFiniteError
        If a reward, an observation or a weight is not finite, or a reward is beyond ±1e30. The message names the
        value. A weight that is not finite is never saved.

    Notes
    -----
    **Several agents.** Agents may act at once or take turns, and each learns from its own reward. ``steps`` counts
    every agent at every step, whether it moves, waits or is fixed. An agent that has left enters neither the loss nor
    the statistics. See docs/guides/multi-agent.md for examples.

    - An orbital game's id trains its controlled side against the scripted one. With ``policies``, ``opponents`` or
      ``self_play=True``, the id stands for the whole game, in which every vehicle is an agent.
    - A PettingZoo ``AECEnv`` needs ``pettingzoo.utils.turn_based_aec_to_parallel`` around it. It is then trained and
      scored as a game without turns, in which the waiting agent's action has no effect.
    - An agent's name that is neither a string nor an integer is stored as its ``str``, which must therefore be the
      same in every process.

    **Resuming.** A resumed run ends with exactly the weights of an unbroken one, on any number of threads, provided
    that one version of Operant did all of it.

    - The folder supplies the settings, ``params``, ``policies`` and ``opponents``, with the opponents' weights. You
      may repeat any of them, but a different value is refused, and so is another environment. That includes
      ``steps``, because the learning rate's schedule depends on it.
    - An argument of the environment that is not plain data, such as a function, is not stored. Give it again.
    - The callback is not stored either. If it raised or was interrupted, it is called again for that update, so a
      curriculum that computes its values from ``state.steps`` resumes exactly.
    - The checkpoint holds the worlds' parameters as they stood. A batch that you pass gets those, with a warning if
      its own differ. If a callback has assigned the time limit, or another attribute that builds the kernel again,
      resume with a batch that has the new value.
    - A Python environment cannot be saved. Its episodes restart, with a warning, while the weights, the optimizer
      and the schedule continue.
    - A kernel that you have edited since is accepted, with a warning, if its name and its fields are the same.
    - After Ctrl-C or an error in the middle of an update, the checkpoint is from shortly before, and resuming repeats
      the last few updates. If the process was killed outright, the checkpoint is the last periodic one.
    - Resuming a finished run returns its result and writes nothing. The ``operant train`` command scores it and
      draws its animation again. For any resumed run, it does both with the checkpoint's parameters.

    Examples
    --------
    >>> import operant
    >>> result = operant.train("CartPole-v1", steps=32_768, output="runs/pole")
    >>> result.steps, result.settings.horizon
    (32768, 64)
    >>> observations, _ = operant.make("CartPole-v1", num_envs=8).reset(seed=0)
    >>> result.policy(observations).shape
    (8,)

    Stop a run from a callback, and resume it:

    >>> def halfway(state):
    ...     return state.steps >= state.settings.steps / 2
    >>> operant.train("CartPole-v1", steps=32_768, output="runs/again", callback=halfway).steps
    16384
    >>> resumed = operant.train("CartPole-v1", resume="runs/again")
    >>> bool((resumed.policy.parameters["action.weight"] == result.policy.parameters["action.weight"]).all())
    True
    """
    # Here, so that a program that trains nothing does not wait for them in ``import operant``.
    from operant.learning._run.preparation import TrainRequest, prepared

    if callback is not None and not callable(callback):
        raise ConfigError(must_be("callback", "a function that takes the state", callback))
    named = {"steps": steps, "seed": seed, "num_envs": num_envs}
    settings |= {name: value for name, value in named.items() if value is not None}
    request = TrainRequest(env, settings, params, threads, output, resume, preset, tensorboard, policies, opponents)
    with prepared(request) as trainer:
        return trainer.run(callback)
