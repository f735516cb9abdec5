"""Plays one world, with a policy, with a planner or at random, and saves its frames."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from operant._utils.signatures import signature_of
from operant._utils.trees import leaves
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch, is_env_fn, is_native, resolve
from operant.cli._gif import Frame, write_gif
from operant.engine.internal import has_hook, whole_game
from operant.learning.internal import (
    Lineup,
    is_batch,
    make_player,
    open_batch,
    takes_turns,
    uniform_player,
    wrapping_of,
)
from operant.vector.internal import backend_of

if TYPE_CHECKING:
    from operant.planning import Planner

_DEFAULT_FPS = 30
# Rendering takes milliseconds a frame, which beside a second of training is a lot.
_EPISODE_FRAMES, _EPISODE_STEPS, _MIN_FPS = 60, 2000, 12


@contextlib.contextmanager
def one_world(env: Any, params: Mapping[str, Any], policy: Lineup | None) -> Iterator[Batch]:
    """A batch that renders if the environment can, and that has every agent if the policy is for several."""
    env = resolve(env)
    if is_batch(env):
        with contextlib.ExitStack() as stack:
            stack.callback(wrapping_of(env).start_scoring())
            yield open_batch(env, None, params)
        return
    if is_native(env) and policy is not None and (isinstance(policy, Mapping) or policy.agents):
        env = whole_game(env)
    if not is_native(env) and (not is_env_fn(env) or _takes_render_mode(env)):  # a kernel draws without being told
        params = {"render_mode": "rgb_array", **params}
    with contextlib.closing(open_batch(env[:1] if isinstance(env, list | tuple) else env, 1, params)) as envs:
        yield envs


def _takes_render_mode(env_fn: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return "render_mode" in signature_of(env_fn).parameters
    return False


def can_render(envs: Batch) -> bool:
    if isinstance(envs, EmulatedVectorEnv):
        return envs.render_mode == "rgb_array"
    return has_hook(envs.engine.kernel, "render")


def could_render(envs: Batch) -> bool:
    """Whether it renders, or says that it would if it were made with a ``render_mode``."""
    if isinstance(envs, EmulatedVectorEnv) and "rgb_array" in envs.metadata.get("render_modes", ()):
        return True
    return can_render(envs)


def _fps(envs: Batch) -> float:
    return envs.metadata.get("render_fps") or _DEFAULT_FPS


def _frame(envs: Batch) -> Frame:
    return backend_of(envs).render([0])[0]


def _stepper(envs: Batch, policy: Lineup | None, seed: int, planner: Planner | None) -> Callable[[], bool]:
    """A function that takes one step, and says whether the first world has ended."""
    # In a game of turns, random actions keep to the mask, or an illegal move would end most games at once.
    if policy is not None or (planner is None and takes_turns(envs)):
        player = uniform_player(envs) if policy is None else make_player(envs, policy)

        def play() -> bool:
            player.play(1, greedy=policy is not None)
            return bool(player.ended()[0])

        return play

    def step() -> bool:
        actions = envs.action_space.sample() if planner is None else planner.plan(envs)
        _, _, terminated, truncated, _ = envs.step_no_reset(actions)
        return all(end[0] or cut[0] for end, cut in zip(leaves(terminated), leaves(truncated), strict=True))

    envs.action_space.seed(seed % 2**64)
    return step


def save_steps(path: Path, envs: Batch, policy: Lineup | None, seed: int, steps: int, planner: Planner | None) -> None:
    """A frame for each step. A restart counts as one, so that each episode's last state is seen."""
    step = _stepper(envs, policy, seed, planner)

    def frames() -> Iterator[Frame]:
        envs.reset(seed=seed)
        ended = False
        yield _frame(envs)
        for _ in range(steps):
            if ended:
                envs.reset()
            ended = not ended and step()
            yield _frame(envs)

    write_gif(path, frames(), _fps(envs))


def save_episode(path: Path, envs: Batch, policy: Lineup, seed: int, length: int) -> None:
    """One episode of about this length, with steps left out if it is long."""
    length = min(length, _EPISODE_STEPS)
    player, stride = make_player(envs, policy), math.ceil(length / _EPISODE_FRAMES)

    def frames() -> Iterator[Frame]:
        envs.reset(seed=seed)
        yield _frame(envs)
        for _ in range(0, length, stride):
            player.play(stride, greedy=True)
            yield _frame(envs)
            if player.ended()[0]:
                return

    write_gif(path, frames(), max(_fps(envs) / stride, min(_fps(envs), _MIN_FPS)))
