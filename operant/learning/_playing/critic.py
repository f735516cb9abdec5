"""The centralized critic of MAPPO (Yu and others, 2022).

It is a network of its own, which sees the global state and then the agent's observation. Being a ``Policy`` with one
action, it is played and trained by the same code as any other.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete, Tuple
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch, ObservationPacking, emulated_backend_of
from operant.engine import ConfigError
from operant.engine.internal import Layout, ObservationTree, Plan, layout_of
from operant.learning._playing.player import Agent, agents_of, spaces_of


@picklable
class StateError(ConfigError):
    """A Python environment's ``state()`` is not what its ``state_space`` says."""

    def __str__(self) -> str:
        return f"{self.reason}. Pass global_critic=False to train without it."

    @property
    def reason(self) -> str:
        return self.args[0]


def _state_space(envs: Batch) -> Space[Any] | None:
    if isinstance(envs, EmulatedVectorEnv):
        return getattr(envs, "single_state_space", None)
    layout = layout_of(envs.engine.kernel)
    return None if layout.global_state is None else layout.global_state.space(layout.fields)


def wants_critic(envs: Batch, asked: bool | None) -> bool:
    """By default, a game has one if it says what its global state is."""
    if asked is None:
        if isinstance(envs, EmulatedVectorEnv):
            return len(agents_of(envs)) > 1 and _can_be_packed(_state_space(envs))
        return len(agents_of(envs)) > 1 and layout_of(envs.engine.kernel).declares_state
    if asked and _state_space(envs) is None:
        lack = "no state_space" if isinstance(envs, EmulatedVectorEnv) else "no state fields and no global_state"
        raise ConfigError(f"global_critic is True, which needs a global state, but {envs!r} has {lack}")
    return asked


def _can_be_packed(space: Space[Any] | None) -> bool:
    if space is None:
        return False
    try:
        ObservationPacking(space, "state_space")
    except ConfigError:
        return False
    return True


def critic_spaces(envs: Batch, agent: Agent) -> tuple[Space[Any], Space[Any]]:
    """What an agent's critic observes, and its one action."""
    return Tuple([_state_space(envs), spaces_of(envs, agent)[0]]), Discrete(1)  # type: ignore[list-item]


def critic_plan(layout: Layout, agent: str) -> Plan:
    """Writes what an agent's critic observes in native worlds."""
    assert layout.global_state is not None
    return ObservationTree((layout.global_state.root, layout.observations[agent].root)).plan(layout.fields)


class EmulatedStates:
    """The latest ``state()`` of each Python environment."""

    def __init__(self, envs: EmulatedVectorEnv) -> None:
        self._backend = emulated_backend_of(envs)
        self._leaves = ObservationPacking(envs.single_state_space, "state_space").leaves
        self._parts = [np.zeros((envs.num_envs, *leaf.shape), leaf.dtype) for leaf in self._leaves]

    def read(self, chosen: NDArray[np.bool_]) -> None:
        rows = np.flatnonzero(chosen).tolist()
        if not rows:
            return
        try:
            states = self._backend.states(rows)
            for leaf, part in zip(self._leaves, self._parts, strict=True):
                values = np.array([leaf.find(state, "state()") for state in states], leaf.dtype)
                if values.shape[1:] != leaf.shape:
                    raise ValueError(f"state(){leaf.subscripts} has shape {values.shape[1:]}, and not {leaf.shape}")
                if not np.isfinite(values).all():
                    raise ValueError(f"state(){leaf.subscripts} is not finite")
                part[rows] = values
        except Exception as cause:  # of the environment's own code
            raise StateError(f"the global state of {self._backend.name} cannot be read: {cause}") from cause

    def rows(self, k: int, packing: ObservationPacking) -> NDArray[Any]:
        """What agent ``k``'s critic observes now."""
        buffers = self._backend.buffers
        return packing.pack([*self._parts, *buffers.observation_packings[k].split(buffers.observations[k])])
