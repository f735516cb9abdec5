"""Turns whatever was passed as ``env`` into worlds, and knows who must close them."""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from operant._utils.modules import picklable
from operant._utils.spaces import space_tree
from operant._utils.trees import leaves
from operant.adapters import EmulatedVectorEnv, emulate
from operant.adapters.internal import is_native
from operant.engine import BatchedEngine
from operant.engine.internal import layout_of, whole_game
from operant.evaluation._rollout.worlds import EmulatedWorlds, NativeWorlds, Worlds
from operant.learning import Policy
from operant.vector import VectorEnv, make, make_multi

# Beyond these a larger batch is no faster, and the last round of episodes wastes more of it.
_MAX_NATIVE, _MAX_NATIVE_FOR_POLICY, _MAX_EMULATED = 4096, 16_384, 64
# An environment that observes more values than this is seldom cheap to build, so fewer are.
_LARGE_OBSERVATION, _MAX_EMULATED_LARGE = 1024, 16
_MAX_BYTES = 2**28
_MAX_PLANNED = 64  # a planner's copies fill the tiles, and a step of more worlds would be a long wait

Cleanup = Callable[[], object]  # closes something that the run has built


@picklable
class AgentsError(TypeError):
    """An earlier release's refusal of one model for a game, which its pickles may hold."""

    def __init__(self, agents: Sequence[str]) -> None:
        super().__init__(f"model must be a dict with a model for each of the agents {list(agents)}, but is one model")
        self.agents = tuple(agents)


def _even_batch_size(episodes: int, limit: int) -> int:
    """A batch size that leaves the last round of episodes as full as the others."""
    return math.ceil(episodes / math.ceil(episodes / limit)) if episodes else 1


@dataclass(frozen=True)
class BatchRequest:
    """How to build the worlds, as the caller of ``run`` said."""

    episodes: int
    by_agent: bool
    num_envs: int | None
    threads: int | None
    params: Mapping[str, Any]
    frames: bool
    policy: Policy | None  # the model, if it is one Policy, which may play every agent of a game
    one_at_a_time: bool  # whether a model can play only one episode at once
    plans: bool  # whether a model is a planner

    def batch_size(self, limit: int) -> int:
        if self.one_at_a_time:
            return 1
        limit = min(limit, _MAX_PLANNED) if self.plans else limit
        return max(1, min(self.num_envs, self.episodes)) if self.num_envs else _even_batch_size(self.episodes, limit)

    def refuse(self, what: str, **allowed: int | None) -> None:
        """Refuse each of these settings that was given, unless as the one value that is allowed."""
        for name, value in allowed.items():
            if (given := getattr(self, name)) and given != value:
                raise ValueError(f"{name} is {given!r:.80}, but cannot be set for {what}")


def _is_single(env: object) -> bool:
    pettingzoo = sys.modules.get("pettingzoo")
    return isinstance(env, gymnasium.Env) or (pettingzoo is not None and isinstance(env, pettingzoo.ParallelEnv))


def _is_large(env: Any) -> bool:
    if isinstance(env, gymnasium.Env):
        spaces = [env.observation_space]
    else:
        spaces = [env.observation_space(agent) for agent in getattr(env, "possible_agents", ())]
    size = sum(math.prod(leaf.shape or ()) for space in spaces for leaf in leaves(space_tree(space)))
    return size > _LARGE_OBSERVATION


def is_built(env: object) -> bool:
    """Whether this is an environment of the caller's, and not a way to make one."""
    return isinstance(env, gymnasium.vector.VectorEnv) or _is_single(env)


def open_worlds(env: Any, request: BatchRequest, cleanups: list[Cleanup]) -> Worlds:
    """``env`` is what ``resolve`` returned, and so never an id."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        request.refuse(f"a vector environment, which has its {env.num_envs} worlds", num_envs=env.num_envs)
        request.refuse("a vector environment that is already built", threads=None, params=None)
        return _vector_worlds(env)
    if _is_single(env):
        request.refuse("one environment; pass a function that makes them", num_envs=1, threads=1, params=None)
        return _emulated(_borrowed(env), None, 1, cleanups)
    if is_native(env):
        envs = _make_native(env, request)
        cleanups.append(envs.close)
        return NativeWorlds(envs)
    if not isinstance(env, EnvSpec) and not callable(env):
        raise TypeError(
            "env must be an id, a Kernel class, a description, a vector environment of Operant's, "
            f"a Gymnasium or PettingZoo parallel environment or a function that makes one, but is {env!r:.80}"
        )
    request.refuse("a Python environment; pass operant.emulate(..., workers=) to use more cores", threads=1)

    def factory() -> Any:
        if not isinstance(env, EnvSpec):
            return env(**request.params)
        with contextlib.suppress(TypeError):  # it takes no render_mode, and the viewer will say so
            if request.frames:
                return gymnasium.make(env, **{"render_mode": "rgb_array", **request.params})
        return gymnasium.make(env, **request.params)

    first = factory()
    if _is_single(first):
        if request.plans:  # the run will refuse it, and needs one for its name
            return _emulated(first, None, 1, cleanups)
        limit = _MAX_EMULATED_LARGE if _is_large(first) else _MAX_EMULATED
        return _emulated(first, factory, request.batch_size(limit), cleanups)
    if not is_built(first):
        raise TypeError(f"env must make a Gymnasium or PettingZoo parallel environment, but made {first!r:.80}")
    cleanups.append(first.close)
    request.refuse(f"a function that makes {first.num_envs} worlds", num_envs=first.num_envs)
    return _vector_worlds(first)


def _make_native(env: Any, request: BatchRequest) -> VectorEnv:
    if reserved := {"seed", "num_envs", "threads", "copy", "autoreset_mode"} & set(request.params):
        raise ValueError(f"params holds {reserved.pop()!r}, which the run sets itself. Remove it from params.")
    params = {name: value for name, value in request.params.items() if name != "render_mode"}
    one_policy = request.policy is not None
    is_for_several = request.by_agent or (request.policy is not None and request.policy.agents)
    probe = BatchedEngine.from_env(whole_game(env) if is_for_several else env, 1, seed=0, **params)
    layout = layout_of(probe.kernel)
    most = _MAX_NATIVE_FOR_POLICY if one_policy else _MAX_NATIVE
    limit = max(1, min(most, _MAX_BYTES // (1 + layout.bytes_per_world + 16 * probe.obs_output_len)))
    build = make_multi if request.by_agent or layout.multi_agent else make
    return build(env, request.batch_size(limit), seed=0, threads=request.threads, **request.params)


def _vector_worlds(envs: object) -> Worlds:
    if isinstance(envs, VectorEnv):
        return NativeWorlds(envs)
    if isinstance(envs, EmulatedVectorEnv):
        return EmulatedWorlds(envs)
    raise TypeError(
        f"env is a {type(envs).__name__}, whose worlds a run cannot reset and halt one by one. Pass what "
        "operant.make or operant.emulate returns, unwrapped, or a function that makes one environment."
    )


def _borrowed(env: Any) -> Any:
    """The caller's environment, in a wrapper that lets it outlive its emulation."""
    if isinstance(env, gymnasium.Env):
        wrapper: Any = gymnasium.Wrapper(env)
    else:
        wrapper = importlib.import_module("pettingzoo.utils").BaseParallelWrapper(env)
    wrapper.close = lambda: None
    return wrapper


def _emulated(first: Any, factory: Callable[[], Any] | None, count: int, cleanups: list[Cleanup]) -> Worlds:
    """``count`` worlds: ``first``, and others from ``factory``."""
    unused = [first]
    try:
        envs = emulate(lambda: unused.pop() if unused or factory is None else factory(), count)
    finally:
        if unused:
            first.close()
    cleanups.append(envs.close)
    return EmulatedWorlds(envs)
