"""Turns whatever was passed as ``env`` into worlds, and knows who must close them."""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from operant import adapters
from operant.adapters._batches import is_native
from operant.engine import BatchedEngine, ConfigError
from operant.engine._catalog import ENTRIES, full_id, look_up, whole_game
from operant.engine.errors import unknown
from operant.evaluation._rollout.worlds import EmulatedWorlds, NativeWorlds, Worlds
from operant.evaluation._trees import leaves, space_tree
from operant.vector import VectorEnv, make, make_multi
from operant.vector._base import VectorBase

# Beyond these a larger batch is no faster, and the last round of episodes wastes more of it.
_MOST_NATIVE, _MOST_EMULATED = 4096, 64
_FEW_EMULATED, _LARGE_OBSERVATION = 16, 1024  # an environment that observes more values is seldom cheap to build
_MOST_BYTES = 2**28

Own = Callable[[Callable[[], object]], object]  # is given a way to close each thing that is built


class AgentsError(TypeError):
    """One model was given for a game."""

    def __init__(self, agents: Any) -> None:
        super().__init__(f"model must be a dict with a model for each of the agents {list(agents)}, but is one model")
        self.agents = tuple(agents)


def resolve(env: Any) -> Any:
    """An id as what it stands for, which means the same in a process that has not registered it."""
    if not isinstance(env, str):
        return env
    module, _, env = env.rpartition(":")
    if module:  # as in Gymnasium, the module that registers the id
        importlib.import_module(module)
    if full_id(env) in ENTRIES:
        return look_up(env)
    if env not in gymnasium.registry:
        names = dict.fromkeys(name.removeprefix("operant/") for name in (*ENTRIES, *gymnasium.registry))
        raise ConfigError(unknown("environment", env, names).partition(" The choices")[0])
    return gymnasium.registry[env]


def registered_name(env: Any) -> str | None:
    """The full id of one of Operant's environments, whose kernel does not know it."""
    name = full_id(env.rpartition(":")[2]) if isinstance(env, str) else None
    return name if name in ENTRIES else None


def _even_share(episodes: int, most: int) -> int:
    """A batch size that leaves the last round of episodes as full as the others."""
    return math.ceil(episodes / math.ceil(episodes / most)) if episodes else 1


@dataclass(frozen=True)
class Wanted:
    """How to build the worlds, as the caller of ``run`` said."""

    episodes: int
    by_agent: bool
    num_envs: int | None
    threads: int | None
    params: Mapping[str, Any]
    frames: bool

    def count(self, most: int) -> int:
        return max(1, min(self.num_envs, self.episodes)) if self.num_envs else _even_share(self.episodes, most)

    def refuse(self, what: str, **allowed: Any) -> None:
        """Refuse each of these settings that was given, unless as the one value that is allowed."""
        for name, value in allowed.items():
            if (given := getattr(self, name)) and given != value:
                raise ValueError(f"{name} is {given!r:.80}, but cannot be set for {what}")


def _is_single(env: Any) -> bool:
    pettingzoo = sys.modules.get("pettingzoo")
    return isinstance(env, gymnasium.Env) or (pettingzoo is not None and isinstance(env, pettingzoo.ParallelEnv))


def _is_large(env: Any) -> bool:
    is_game = not isinstance(env, gymnasium.Env)
    seen = map(env.observation_space, getattr(env, "possible_agents", ())) if is_game else [env.observation_space]
    return sum(math.prod(leaf.shape or ()) for space in seen for leaf in leaves(space_tree(space))) > _LARGE_OBSERVATION


def is_built(env: Any) -> bool:
    """Whether this is an environment of the caller's, and not a way to make one."""
    return isinstance(env, gymnasium.vector.VectorEnv) or _is_single(env)


def open_worlds(env: Any, wanted: Wanted, own: Own) -> Worlds:
    env = resolve(env)
    if isinstance(env, gymnasium.vector.VectorEnv):
        wanted.refuse(f"a vector environment, which has its {env.num_envs} worlds", num_envs=env.num_envs)
        wanted.refuse("a vector environment that is already built", threads=None, params=None)
        return _vector_worlds(env)
    if _is_single(env):
        wanted.refuse("one environment; pass a function that makes them", num_envs=1, threads=1, params=None)
        return _emulated(_borrowed(env), None, 1, own)
    if is_native(env):
        envs = _make_native(env, wanted)
        own(envs.close)
        return NativeWorlds(envs)
    if not isinstance(env, EnvSpec) and not callable(env):
        raise TypeError(
            "env must be an id, a Kernel class, a description, a vector environment of Operant's, "
            f"a Gymnasium or PettingZoo parallel environment or a function that makes one, but is {env!r:.80}"
        )
    wanted.refuse("a Python environment; pass operant.emulate(..., workers=) to use more cores", threads=1)

    def factory() -> Any:
        if not isinstance(env, EnvSpec):
            return env(**wanted.params)
        with contextlib.suppress(TypeError):  # it takes no render_mode, and the viewer will say so
            if wanted.frames:
                return gymnasium.make(env, **{"render_mode": "rgb_array", **wanted.params})
        return gymnasium.make(env, **wanted.params)

    first = factory()
    if _is_single(first):
        return _emulated(first, factory, wanted.count(_FEW_EMULATED if _is_large(first) else _MOST_EMULATED), own)
    if not is_built(first):
        raise TypeError(f"env must make a Gymnasium or PettingZoo parallel environment, but made {first!r:.80}")
    own(first.close)
    wanted.refuse(f"a function that makes {first.num_envs} worlds", num_envs=first.num_envs)
    return _vector_worlds(first)


def _make_native(env: Any, wanted: Wanted) -> VectorEnv:
    if odd := {"seed", "num_envs", "threads", "copy", "autoreset_mode"} & set(wanted.params):
        raise ValueError(f"params holds {odd.pop()!r}, which is for the run itself to set")
    params = {name: value for name, value in wanted.params.items() if name != "render_mode"}
    probe = BatchedEngine.from_env(whole_game(env) if wanted.by_agent else env, 1, seed=0, **params)
    if probe._layout.multi_agent and not wanted.by_agent:
        raise AgentsError(probe._layout.agents)
    most = max(1, min(_MOST_NATIVE, _MOST_BYTES // (1 + probe._layout.bytes_per_world + 16 * probe.obs_output_len)))
    return (make_multi if wanted.by_agent else make)(env, wanted.count(most), seed=0, threads=wanted.threads, **params)


def _vector_worlds(envs: Any) -> Worlds:
    if not isinstance(envs, VectorBase):
        raise TypeError(
            f"env is a {type(envs).__name__}, whose worlds a run cannot reset and halt one by one. Pass what "
            "operant.make or operant.emulate returns, unwrapped, or a function that makes one environment."
        )
    return NativeWorlds(envs) if isinstance(envs, VectorEnv) else EmulatedWorlds(envs)


def _borrowed(env: Any) -> Any:
    """The caller's environment, in a wrapper that lets it outlive its emulation."""
    if isinstance(env, gymnasium.Env):
        wrapper: Any = gymnasium.Wrapper(env)
    else:
        wrapper = importlib.import_module("pettingzoo.utils").BaseParallelWrapper(env)
    wrapper.close = lambda: None
    return wrapper


def _emulated(first: Any, factory: Any, count: int, own: Own) -> Worlds:
    unused = [first]
    try:
        envs = adapters.emulate(lambda: unused.pop() if unused else factory(), count)
    finally:
        if unused:
            first.close()
    own(envs.close)
    return EmulatedWorlds(envs)
