"""``compare``, and the checks of its arguments."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from operant._utils.validation import Boolean, Integer, Real, must_be
from operant.engine import ConfigError
from operant.engine.internal import EnvLike
from operant.kit import load_kernel
from operant.kit.internal import names_a_file
from operant.testing._actions import Actions, Chooser
from operant.testing._differences import Judge
from operant.testing._lockstep import Copier, Lockstep, StateReader
from operant.testing._references import ENV_TYPES, adapt, make_reference
from operant.testing._worlds import Worlds


@dataclass(frozen=True)
class Comparison:
    """What a comparison that found no difference has covered.

    Attributes
    ----------
    steps : int
        Of all worlds together.
    terminated, truncated : int
        The episodes that ended in each way. One that did both counts as terminated.
    compared : tuple of str
        The name of each value that was compared, such as ``"info['prob']"``.
    """

    steps: int
    terminated: int
    truncated: int
    compared: tuple[str, ...]

    @property
    def episodes(self) -> int:
        """How many episodes ended."""
        return self.terminated + self.truncated


def compare(
    env: EnvLike | os.PathLike[str],
    reference: Any,
    *,
    steps: int | None = None,
    num_envs: int | None = None,
    seed: int = 0,
    actions: Actions = None,
    sync: Copier | None = None,
    sync_each_step: bool = False,
    draws: Copier | None = None,
    state: StateReader | None = None,
    rtol: float = 1e-5,
    atol: float = 1e-6,
    ignore: str | Iterable[str] = (),
    **params: Any,
) -> Comparison:
    """Step a kernel beside a Python environment, with the same actions, and raise at the first value that differs.

    It compares action spaces, observations, rewards, flags, whose turn it is, and the infos that both sides have.
    A world that ends is reset on both sides.

    Parameters
    ----------
    env : id, Kernel class, description, "file.pyx" or "file.pyx:Class"
    reference : Gymnasium id, environment, or function that makes one
        A ``gymnasium.Env``, or PettingZoo's ``ParallelEnv`` or ``AECEnv`` with the kernel's names for the agents.
    steps : int, optional
        Of each world. By default 1,000, or as many as there are ``actions``.
    num_envs : int, optional
        Worlds in the kernel's batch, each with its own reference. By default 4, or 1 if ``reference`` is already made.
    seed : int
        Of the kernel, the references and the random actions.
    actions : sequence or function, optional
        An action for each step, which every world takes, or ``actions(observation, info)``, which is given one
        world of the kernel. Where agents act at once, all three are dicts by agent. By default the actions are
        random, within any action mask.
    sync : function, optional
        ``sync(world, reference)`` copies the state from one side to the other after each reset. ``world`` is a
        ``World``. If it changes the reference, it may return the reference's new observation to have it compared.
    sync_each_step : bool
        Also call ``sync`` before each step, so that rounding errors cannot grow.
    draws : function, optional
        ``draws(world, reference)`` runs after the kernel's step and before the reference's, to hand the reference
        the random numbers that the kernel has kept in its fields.
    state : function, optional
        ``state(reference)`` gives a dict of what the kernel's fields of those names should hold.
    rtol, atol : float
        A float may differ from the reference's by ``atol + rtol * abs(reference)``. Integers must be equal.
    ignore : str or several
        Values to leave out, named as in the error but without an array's index: ``"reward"``, ``"info['prob']"``.
    **params
        The kernel's arguments, as for ``make``.

    Raises
    ------
    MismatchError
        An ``AssertionError`` with the step, the world, both values, the action and the state before it.
    """
    steps = _checked_steps(steps, actions)
    seed = Integer(0, 2**31 - 1).check(seed, "seed", ConfigError)
    judge = Judge(Real(0).check(rtol, "rtol", ConfigError), Real(0).check(atol, "atol", ConfigError), _names(ignore))
    for name, function in {"sync": sync, "draws": draws, "state": state}.items():
        if function is not None and not callable(function):
            raise ConfigError(must_be(name, "a function", function))
    if Boolean().check(sync_each_step, "sync_each_step", ConfigError) and sync is None:
        raise ConfigError("sync_each_step needs a sync function to call")
    is_made = isinstance(reference, ENV_TYPES)
    count = (1 if is_made else 4) if num_envs is None else Integer(1, 2**16).check(num_envs, "num_envs", ConfigError)
    source: Any = load_kernel(env) if names_a_file(env) else env  # type: ignore[arg-type]

    with contextlib.ExitStack() as stack:
        envs = [reference if is_made else make_reference(reference) for _ in range(count)]
        if len(set(map(id, envs))) < count:
            raise ConfigError(f"num_envs is {count}, so reference must be an id or make a new environment at each call")
        if not is_made:
            for each in envs:
                stack.callback(each.close)
        worlds = Worlds(source, count, seed, not isinstance(envs[0], gymnasium.Env), params)
        stack.callback(worlds.envs.close)
        references = [adapt(each, worlds.takes_turns) for each in envs]
        chooser = Chooser(actions, worlds.action_spaces, worlds.by_agent and not worlds.takes_turns, seed)
        lockstep = Lockstep(worlds, references, chooser, judge, sync, sync_each_step, draws, state)
        lockstep.run(steps, seed)
    judge.refuse_unused_names()
    return Comparison(steps * count, lockstep.terminated, lockstep.truncated, tuple(sorted(judge.compared)))


def _checked_steps(steps: int | None, actions: Any) -> int:
    if actions is None or callable(actions):
        return 1000 if steps is None else Integer(1).check(steps, "steps", ConfigError)
    is_sequence = actions.ndim > 0 if isinstance(actions, np.ndarray) else isinstance(actions, Sequence)
    if not is_sequence or isinstance(actions, str) or len(actions) == 0:
        raise ConfigError(must_be("actions", "a function, or a sequence with an action for each step", actions))
    if steps is None:
        return len(actions)
    return Integer(1, len(actions)).check(steps, f"steps, with {len(actions)} actions,", ConfigError)


def _names(ignore: Any) -> list[str]:
    names = list(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    if not all(isinstance(name, str) for name in names):
        raise ConfigError(must_be("ignore", "a name or a list of names", ignore))
    return names
