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
    """Train a policy with PPO. Equal settings give equal weights, on any number of threads.

    Parameters
    ----------
    env
        An id (Operant's, else Gymnasium's), a ``Kernel`` class, a description, a function that makes a Gymnasium
        or PettingZoo parallel environment, a list of such functions, or a batch from ``make``, ``make_multi`` or
        ``emulate``. A batch is reseeded, and is left open.
    steps : int, optional
        How many to take, by all agents of all worlds together. Training ends with the update that reaches them.
    seed : int, optional
        Of the weights, the worlds and the actions. A new run's is 0.
    params : dict, optional
        The environment's arguments.
    num_envs : int, optional
        How many worlds.
    threads : int, optional
        As in ``make``.
    output : path, optional
        A folder for the policy, the history, its curve, the settings and a checkpoint. It must hold no other run.
        The files are written at every stop, by an error or Ctrl-C too, and about twice a minute.
    resume : path, optional
        An earlier ``output``, which supplies the settings, ``params``, ``policies`` and ``opponents``. The run goes
        on in that folder, unless ``output`` names another, and ends as it would have without the break.
    callback : function, optional
        Called with a ``TrainState`` after each update. Training stops if it returns ``True``.
    preset : bool, optional
        ``False`` ignores the settings that were tuned for a registered id.
    tensorboard : bool
        Also log the history for TensorBoard, in the output folder.
    policies : dict, optional
        A name for each of some agents. Those with one name share a policy. The rest share by equal spaces.
    opponents : dict, optional
        For each agent that is not to learn, a ``Policy``, the path of a saved one, or ``"random"``.
    **settings
        Any other field of ``operant.learning.Settings``, such as ``learning_rate`` or ``hidden``.

    Raises
    ------
    ConfigError
        Before any training, for an argument that cannot work or that conflicts with the resumed run.
    NotFiniteError
        If a reward, an observation or a weight is not finite. No such weight is saved.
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
