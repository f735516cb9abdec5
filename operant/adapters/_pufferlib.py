"""A batch as a native PufferLib environment. Importing this imports PufferLib."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import pufferlib
from gymnasium import spaces
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant._utils.validation import Integer
from operant.adapters._batches import AnyEnv
from operant.adapters._infos import Info
from operant.adapters._rows import AgentRows
from operant.engine import ArgumentError, ConfigError, StepError
from operant.engine.arguments import Seed, seed_bits
from operant.engine.internal import ArrayPool
from operant.vector import VectorEnv
from operant.vector.internal import Step, engine_backend_of

PufferStep: TypeAlias = tuple[NDArray[Any], NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_], list[Info]]

_CONNECTED = ("_out", "_buffers", "_backend", "_direct", "_packing", "env")  # set by `_connect`, and not pickled


@picklable
class OperantPufferEnv(pufferlib.PufferEnv):
    """What ``operant.puffer_env`` builds and describes."""

    def __init__(
        self, env: AnyEnv, num_envs: int | None, buf: object, seed: Seed, log_interval: int, **arguments: Any
    ) -> None:
        self._constructor_seed = None if seed is None else seed_bits(seed)
        self._interval = self._countdown = Integer(1, 2**62).check(log_interval, "log_interval", ConfigError)
        rows = self._rows = AgentRows(env, num_envs, **arguments)
        self.envs, self.agents, self.render_mode = rows.envs, rows.agents, rows.envs.render_mode
        self.num_agents = self.agents_per_batch = rows.num_rows
        space = rows.single_observation_space
        # The trainer has no dtype for booleans.
        self.single_observation_space = spaces.Box(0, 1, space.shape, np.uint8) if space.dtype == bool else space
        self.single_action_space = rows.single_action_space
        super().__init__(self._own_buffers() if buf is None else self._checked(buf))
        self._started = False
        self._sums: dict[str, NDArray[np.float64]] = {}  # the sum and the count of each number in the final infos
        self._connect()

    def _connect(self) -> None:
        """Set what follows from the rows and the buffers."""
        rows = self._rows
        self._out = self.observations.view(rows.single_observation_space.dtype)
        self._buffers = self._out, self.rewards, self.terminals, self.truncations
        self._backend = self._direct = None  # the batch's backend, and one that steps straight into the buffers
        if isinstance(rows.envs, VectorEnv) and not rows._by_agent and rows._actions.unchanged:
            self._backend = engine_backend_of(rows.envs)
            self._direct = self._backend.packed()
        packing = self._packing = rows._observations.packing
        if packing and isinstance(packing.space, spaces.Dict):
            self.env = SimpleNamespace(observation_space=packing.space)  # where PufferLib's policies look for a Dict

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CONNECTED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy has buffers of its own."""
        self.__dict__.update(state)
        for key, pool in self._pools().items():
            setattr(self, key, pool.take())
            getattr(self, key)[...] = state[key]
        self._connect()

    def _pools(self) -> dict[str, ArrayPool]:
        """The shape and dtype of each buffer that a step writes."""
        n, space = self.num_agents, self.single_observation_space
        return {
            "observations": ArrayPool((n, *space.shape), space.dtype, False),
            "rewards": ArrayPool((n,), np.float32, False),
            **dict.fromkeys(["terminals", "truncations", "masks"], ArrayPool((n,), bool, False)),
        }

    def _own_buffers(self) -> dict[str, NDArray[Any]]:
        """As PufferLib would make them, but aligned for vector stores."""
        buf, space = {key: pool.take() for key, pool in self._pools().items()}, self.single_action_space
        for key, array in buf.items():
            array.fill(key == "masks")
        dtype = space.dtype if isinstance(space, spaces.Box) else np.int32
        return buf | {"actions": np.zeros((self.num_agents, *space.shape), dtype)}

    def _checked(self, buf: object) -> dict[str, NDArray[Any]]:
        pools = self._pools()
        if not isinstance(buf, Mapping) or not {*pools, "actions"} <= set(buf):
            found = f"has {list(buf)}" if isinstance(buf, Mapping) else f"is a {type(buf).__name__}"
            raise ArgumentError(f"buf must be a dict with the keys {[*pools, 'actions']}, but {found}")
        return {**buf, **{key: pool.substitute(buf[key], f"buf[{key!r}]") for key, pool in pools.items()}}

    @property
    def emulated(self) -> dict[str, np.dtype[Any]] | bool:
        """The layout of packed observations, for ``pufferlib.pytorch.nativize_dtype``, or False."""
        if self._packing is None or isinstance(self._packing.space, spaces.Box):
            return False
        return {"observation_dtype": self.observations.dtype, "emulated_observation_dtype": self._packing.record}

    def unpack(self, observations: Any) -> Any:
        """Rows, in an array or a tensor, as views nested like the environment's own space."""
        return self._rows.unpack(observations)

    def _root_seed(self, seed: Seed) -> int | None:
        """A backend can give two copies the same reset seed, but never the same constructor seed."""
        if seed is None and (self._started or self._constructor_seed is None):
            return None
        digest = hashlib.sha256(
            repr((self._constructor_seed, None if seed is None else seed_bits(seed))).encode()
        ).digest()
        # Many Python environments pass their seed to RandomState, which takes 32 bits.
        return int.from_bytes(digest[:8]) >> (33 if self._rows._emulated else 0)

    def reset(self, seed: Seed = None) -> tuple[NDArray[Any], list[Info]]:
        """Start new episodes. After the first call, the random streams continue unless there is a seed."""
        self._out[...], _ = self._rows.reset(seed=self._root_seed(seed))
        self._started = True
        self.rewards[:], self.terminals[:], self.truncations[:], self.masks[:] = 0, False, False, self._rows.playing
        return self.observations, []

    def step(self, actions: Any) -> PufferStep:
        """Step every world into the buffers, and restart those that end."""
        if self._direct is None:
            acted = self._rows.playing
            return self._rows._step(actions, self._out, lambda result: self._store(result, acted))
        envs: Any = self.envs
        if engine_backend_of(envs) is not self._backend:  # an assignment has built the kernel again
            self._connect()
        try:
            return self._finish(self._direct.step_into(actions, *self._buffers))
        except StepError as error:
            error.result = self._finish(error.result[4])
            raise

    def _store(self, result: Step, acted: NDArray[np.bool_]) -> PufferStep:
        _, self.rewards[:], terminated, self.truncations[:], info = result
        np.logical_or(terminated, self.truncations, self.terminals)  # the trainer ignores `truncations`
        np.logical_or(acted, self._rows.playing, self.masks)
        return self._finish(info)

    def _finish(self, info: Info) -> PufferStep:
        if final := info.get("final_info"):
            self._accumulate(final)
        self._countdown -= 1
        return self.observations, self.rewards, self.terminals, self.truncations, [] if self._countdown else self._log()

    def _accumulate(self, info: Info, prefix: str = "") -> None:
        for key, column in info.items():
            if (mask := info.get(f"_{key}")) is None:
                continue
            if isinstance(column, dict):
                self._accumulate(column, f"{prefix}{key}/")
            elif column.ndim == 1 and column.dtype.kind in "biuf":
                sums = self._sums.setdefault(f"{prefix}{key}", np.zeros(2))
                sums += column[mask].sum(dtype=float), np.count_nonzero(mask)

    def _log(self) -> list[Info]:
        """There is a report even if no episode ended, since ``pufferl.train`` does not return until it gets one."""
        count, returns, length = self.envs.episode_stats()
        log: Info = {name: float(total / seen) for name, (total, seen) in self._sums.items() if seen}
        self._sums.clear()
        self._countdown = self._interval
        if not count:
            return [log | {"episodes": 0}]
        if isinstance(returns, dict):
            log |= {f"episode_return/{agent}": value for agent, value in returns.items()}
            returns = sum(returns.values()) / len(returns)
        return [log | {"episodes": count, "episode_return": returns, "episode_length": length}]

    def render(self) -> Any:
        """World 0's frame, if there is a ``render_mode``."""
        return self.envs.render_world(0)

    def close(self) -> None:
        self.envs.close()
