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
from operant.testing._differences import Comparator
from operant.testing._lockstep import Copier, Lockstep, StateReader
from operant.testing._references import ENV_TYPES, adapt, make_reference
from operant.testing._worlds import Worlds


@dataclass(frozen=True)
class Comparison:
    """What a passing call of ``operant.testing.compare`` covered.

    Assert on these counts, since random play may never reach a goal.

    Attributes
    ----------
    steps : int
        The steps of all worlds together.
    terminated, truncated : int
        How many episodes ended in each way. One that did both counts as terminated.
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
    """Step a kernel and a Python environment with the same actions, and raise at the first value that differs.

    Use it to test a port against its original. The two sides draw different random numbers, so a ``sync`` function
    copies the state from one to the other after each reset. A task that always starts the same way needs none. When an
    episode ends, it is reset on both sides.

    Parameters
    ----------
    env : str, path, Kernel class or description
        The kernel: an id, a kernel class, a description, ``"file.pyx"`` or ``"file.pyx:Class"``.
    reference : str, environment or function
        The original: a Gymnasium id, an environment, or a function that makes one. The environment is a
        ``gymnasium.Env``, or a PettingZoo ``ParallelEnv`` or ``AECEnv`` whose agents have the kernel's names. A kernel
        that declares ``turns()`` needs an ``AECEnv``.
    steps : int, optional
        How many steps each world takes. The default is 1,000, or the length of ``actions`` if that is a sequence.
    num_envs : int, optional
        The number of worlds in the kernel's batch, each with a reference of its own. The default is 4, or 1 if
        ``reference`` is an environment that is already made.
    seed : int
        The seed of the kernel, the references and the random actions.
    actions : sequence or function, optional
        Either an action for each step, which every world takes, or a function ``actions(observation, info)`` of one
        world of the kernel. Where agents act at the same time, the observation, the info and the action are dicts by
        agent. By default the actions are random, within any action mask.
    sync : function, optional
        ``sync(world, reference)`` copies the state from one side to the other after each reset. ``world`` is an
        ``operant.testing.World``, and ``reference`` is the Python environment with its wrappers.
    sync_each_step : bool
        Also call ``sync`` before each step, so that each step is compared on its own. Most kernels compute in float32
        and most references in float64, so they drift apart otherwise, and a chaotic system does so quickly. Pass
        ``state`` as well, or the copy would hide an error in a field that is not observed.
    draws : function, optional
        ``draws(world, reference)`` runs after the kernel's step and before the reference's. It hands the reference the
        random numbers that the kernel has just used.
    state : function, optional
        ``state(reference)`` returns ``{field: value}``, the values that those fields of the kernel should hold. This
        finds an error before it shows in an observation.
    rtol, atol : float
        A float may differ from the reference's by ``atol + rtol * abs(reference)``, and NaN equals only NaN. Integers
        and flags must be equal.
    ignore : str, or several
        Values to leave out, named as in the error message but without an array index, such as ``"truncated"`` or
        ``"observation['mission']"``. A name that never comes up raises a ``ConfigError``.
    **params
        The kernel's arguments, as for ``operant.make``, such as ``gravity`` or ``max_episode_steps``.

    Returns
    -------
    Comparison
        How many steps and episodes were covered, and which values were compared.

    Raises
    ------
    MismatchError
        At the first difference. Its message has the step, the world, both values, the action and the state before it.

    Notes
    -----
    | Value | When it is compared |
    |---|---|
    | `agents`, `action_space` | At the start |
    | `state['x']` | After each reset and step, if you pass `state` |
    | `to_play` | In a game of turns, until the game ends |
    | `observation` | After each reset and step, by key and by element, with its shape |
    | `reward`, `terminated`, `truncated` | After each step, for each agent that is playing |
    | `info['key']` | For the keys that both sides have. After a reset with `sync`, only `action_mask` is compared. |

    Dtypes are not compared, and neither are the bounds of the observation space. In a game of turns, the observations
    are those of the next agent to play and of each agent that has finished, the latter without its action mask.

    **``sync`` may copy in either direction.** If it writes to ``world``, the kernel's observation is computed again and
    compared. If it writes to the reference, as in ``reference.unwrapped.x = world["x"]``, the first observation is
    compared only if ``sync`` returns the reference's new one, or if the reference is the ``AECEnv`` of a game of turns.

    **If the steps are random too,** switch the noise off on both sides with a parameter, or use ``draws``. For that,
    the kernel keeps each random number in a state or info field. This tests what follows from the random numbers, but
    not their distribution:

    ```python
    def draws(world, reference):
        reference.unwrapped.sample_demand = lambda: world["demand"]
    ```

    Examples
    --------
    >>> from operant.testing import compare
    >>> def sync(world, reference):
    ...     world["x"], world["v"], world["theta"], world["omega"] = reference.unwrapped.state
    >>> found = compare("CartPole-v1", "CartPole-v1", steps=100, sync=sync, sync_each_step=True)
    >>> found.steps, found.terminated > 10
    (400, True)

    With a longer pole in the kernel, the first step differs:

    >>> try:
    ...     compare("CartPole-v1", "CartPole-v1", sync=sync, half_length=1.0)
    ... except AssertionError as error:
    ...     print(error)
    observation[3] differs at step 1, in world 0, which is step 1 of its episode. The gap is 0.15, ...
      kernel          -0.20174964
      reference       -0.3551522
      action          1
      state before    x = 0.013696169
                      v = -0.02302133
                      theta = -0.045902647
                      omega = -0.048347235
    """
    steps = _checked_steps(steps, actions)
    seed = Integer(0, 2**31 - 1).check(seed, "seed", ConfigError)
    rtol, atol = Real(0).check(rtol, "rtol", ConfigError), Real(0).check(atol, "atol", ConfigError)
    comparator = Comparator(rtol, atol, _names(ignore))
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
        lockstep = Lockstep(worlds, references, chooser, comparator, sync, sync_each_step, draws, state)
        lockstep.run(steps, seed)
    comparator.refuse_unused_names()
    return Comparison(steps * count, lockstep.terminated, lockstep.truncated, tuple(sorted(comparator.compared)))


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
