"""The spaces of a batch of Python environments, and the memory that it is stepped through."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from numpy.typing import DTypeLike, NDArray

from operant._utils.spaces import SOLE_AGENT, space_tree
from operant._utils.trees import tree_map
from operant.adapters._custom_spaces import standard_leaf
from operant.adapters._emulation import attributes
from operant.adapters._emulation.discrete import DiscreteRows
from operant.adapters._packing import ActionPacking, ObservationPacking
from operant.engine import ConfigError


def _state_space(env: Any) -> gymnasium.Space[Any] | None:
    try:
        space = attributes.get(env, "state_space")
    except Exception:  # a property may refuse in any way, and a state is optional
        return None
    return space if isinstance(space, gymnasium.Space) else None


def _comparable(spaces: list[gymnasium.Space[Any]]) -> list[Any]:
    """A custom space that defines no equality is compared by what its rows hold."""

    def leaf(space: Any) -> Any:
        return standard_leaf(space) if type(space).__eq__ is object.__eq__ else space

    return [tree_map(leaf, space_tree(space)) for space in spaces]


def _same_spaces(own: list[gymnasium.Space[Any]], first: list[gymnasium.Space[Any]]) -> bool:
    """A Box is first compared by its bytes, since its own test takes a third as long as making an environment."""

    def exact(space: Any) -> object:
        if type(space) is gymnasium.spaces.Box:
            return space.dtype, space.shape, space.low.tobytes(), space.high.tobytes()
        return space

    return list(map(exact, own)) == list(map(exact, first)) or _comparable(own) == _comparable(first)


@dataclass
class EnvSignature:
    """Two environments can share a batch if their signatures are equal."""

    multi_agent: bool
    agents: tuple[Any, ...]
    observation_spaces: list[gymnasium.Space[Any]]
    action_spaces: list[gymnasium.Space[Any]]
    name: str = field(compare=False)
    render_mode: str | None = field(compare=False)
    metadata: dict[str, Any] = field(compare=False)
    state_space: gymnasium.Space[Any] | None = field(compare=False)

    @classmethod
    def of(cls, env: Any) -> EnvSignature:
        if not isinstance(env, gymnasium.Env | pettingzoo.ParallelEnv):
            convert = " Convert it with pettingzoo.utils.aec_to_parallel, or for turns turn_based_aec_to_parallel."
            hint = convert if isinstance(env, pettingzoo.AECEnv) else ""
            raise ConfigError(
                f"env_fn must return a Gymnasium Env or a PettingZoo ParallelEnv, but returned {env!r:.200}.{hint}"
            )
        metadata = dict(getattr(env, "metadata", {}))
        name = metadata.get("name") or getattr(getattr(env.unwrapped, "spec", None), "id", type(env.unwrapped).__name__)
        others = str(name), getattr(env, "render_mode", None), metadata, _state_space(env)
        if isinstance(env, gymnasium.Env):
            return cls(False, (SOLE_AGENT,), [env.observation_space], [env.action_space], *others)
        agents = tuple(getattr(env, "possible_agents", ()))
        if not agents:
            raise ConfigError(f"{name} must list its possible_agents, so that each can have a row")
        return cls(True, agents, list(map(env.observation_space, agents)), list(map(env.action_space, agents)), *others)

    @staticmethod
    def common(signatures: Sequence[EnvSignature]) -> EnvSignature:
        for i, signature in enumerate(signatures):
            for name in "multi_agent", "agents", "observation_spaces", "action_spaces":
                own, first = getattr(signature, name), getattr(signatures[0], name)
                if not (_same_spaces(own, first) if name.endswith("spaces") else own == first):
                    raise ConfigError(
                        f"the environments of a batch must have the same {name.replace('_', ' ')}, but environment "
                        f"{i} has {own!r:.300} and environment 0 has {first!r:.300}"
                    )
        return signatures[0]


class SharedBuffers:
    """The arrays of a whole batch, in one stretch of memory that processes can share.

    Attributes
    ----------
    actions, observations, finals : lists by agent of arrays, shape (num_envs, ...)
        ``finals`` has the observations from before a restart, in the rows that restarted.
    rewards, terminated, truncated, present, final_present : arrays, shape (agents, num_envs)
        ``present`` marks the observations that are not padding.
    ended, restarted : bool arrays, shape (num_envs,)
    totals : float64 array, shape (num_envs, 2 + agents)
        Finished episodes, their steps, and each agent's return in them.
    discrete : DiscreteRows or None
        A faster way to the actions, if there is one agent with a Discrete space.
    """

    def __init__(self, signature: EnvSignature, num_envs: int) -> None:
        self.signature, self.num_envs = signature, num_envs
        labels = [f"({agent!r})" if signature.multi_agent else "" for agent in signature.agents]
        self.observation_packings = [
            ObservationPacking(space, f"observation_space{label}")
            for space, label in zip(signature.observation_spaces, labels, strict=True)
        ]
        self.action_packings = [
            ActionPacking(space, f"action_space{label}")
            for space, label in zip(signature.action_spaces, labels, strict=True)
        ]
        self.attach(None)

    def attach(self, memory: mmap.mmap | NDArray[np.uint8] | None) -> None:
        """Lay the arrays over ``nbytes`` of zeroed memory. With ``None``, only count the bytes."""
        n, agents, self.nbytes = self.num_envs, len(self.signature.agents), 0

        def allocate(dtype: DTypeLike, *shape: int) -> NDArray[Any]:
            start = self.nbytes
            self.nbytes += (math.prod(shape) * np.dtype(dtype).itemsize + 63) // 64 * 64  # whole cache lines
            return np.empty(0) if memory is None else np.ndarray(shape, dtype, memory, start)

        self.actions, self.observations, self.finals = (
            [allocate(packing.flat.dtype, n, *packing.flat.shape) for packing in packings]
            for packings in (self.action_packings, self.observation_packings, self.observation_packings)
        )
        is_plain = memory is not None and not self.signature.multi_agent
        self.discrete = DiscreteRows.of(self.signature.action_spaces[0], self.actions[0]) if is_plain else None
        self.rewards = allocate(np.float64, agents, n)
        self.terminated, self.truncated, self.present, self.final_present = (
            allocate(bool, agents, n) for _ in range(4)
        )
        self.ended, self.restarted = allocate(bool, n), allocate(bool, n)
        self.totals = allocate(np.float64, n, 2 + agents)
