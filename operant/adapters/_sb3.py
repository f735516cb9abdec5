"""A batch as a Stable-Baselines3 vector environment. Importing this imports Stable-Baselines3."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from operant._utils.modules import picklable
from operant._utils.validation import Integer, Real, is_integer, unknown
from operant.adapters._batches import AnyEnv
from operant.adapters._emulation import attributes
from operant.adapters._emulation.env import EmulatedVectorEnv
from operant.adapters._infos import Info
from operant.adapters._rows import AgentRows
from operant.engine import ArgumentError, ConfigError
from operant.engine.internal import layout_of
from operant.vector.internal import Step, call_worlds, read_worlds, write_worlds

Indices: TypeAlias = int | Iterable[int] | None
Observations: TypeAlias = NDArray[Any] | dict[str, NDArray[Any]]
VecStep: TypeAlias = tuple[Observations, NDArray[np.float32], NDArray[np.bool_], list[Info]]


def _encodable(leaf: Any) -> Any:
    """The space itself if Stable-Baselines3 can one-hot encode it, or else a Box of the same values."""
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) and (np.any(leaf.start) or np.ndim(leaf.start) > 1):
        sizes = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
        return spaces.Box(np.atleast_1d(leaf.start), np.atleast_1d(leaf.start + sizes - 1), dtype=leaf.dtype.type)
    if isinstance(leaf, spaces.Box) and not leaf.shape:
        return spaces.Box(leaf.low.reshape(1), leaf.high.reshape(1), dtype=leaf.dtype.type)
    return leaf


def _bounded(space: Space[Any], bound: float) -> Space[Any]:
    """The algorithms refuse a Box of actions with an open side."""
    Real(high=1e30, positive=True, finite=False).check(bound, "action_bound", ConfigError)
    if not isinstance(space, spaces.Box) or space.is_bounded():
        return space
    low = np.where(space.bounded_below, space.low, np.minimum(space.high, 0) - bound)
    high = np.where(space.bounded_above, space.high, np.maximum(space.low, 0) + bound)
    return spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.low.dtype.type)


@picklable
class OperantVecEnv(VecEnv):
    """What ``operant.sb3_env`` builds and describes."""

    def __init__(self, env: AnyEnv, num_envs: int | None, action_bound: float, **arguments: Any) -> None:
        rows = self._rows = AgentRows(env, num_envs, **arguments)
        self.envs, self.agents, self.num_envs = rows.envs, rows.agents, rows.num_rows
        self._take_packing()
        self._leaves = {"": _encodable(rows.single_observation_space)}
        if self._packing:
            self._leaves = {"/".join(map(str, leaf.path)): _encodable(leaf.space) for leaf in self._packing.leaves}
        self._nested = bool(self._packing and self._packing.leaves[0].path)
        observation_space = spaces.Dict(list(self._leaves.items())) if self._nested else self._leaves[""]
        super().__init__(rows.num_rows, observation_space, _bounded(rows.single_action_space, action_bound))
        if "render_fps" in self.envs.metadata:
            self.metadata["render_fps"] = self.envs.metadata["render_fps"]
        # Prefer the statistics of an environment's own Monitor: wrappers outside it may clip rewards or split episodes.
        self._monitored = isinstance(self.envs, EmulatedVectorEnv) and all(
            self.envs._batch.map(attributes.is_wrapped, Monitor)
        )
        self._returns, self._lengths = np.zeros(rows.num_rows), np.zeros(rows.num_rows, int)
        self._actions: Any = None
        self._start_time = time.monotonic()

    def _take_packing(self) -> None:
        packing = self._rows._observations.packing
        self._packing = None if packing is None or isinstance(packing.space, spaces.Box) else packing

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_packing": None, "_start_time": self._start_time - time.monotonic()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start_time += time.monotonic()
        self._take_packing()

    def _unpacked(self, rows: NDArray[Any]) -> Any:
        parts = self._packing.split(rows) if self._packing else [rows]
        shaped = {
            key: np.ascontiguousarray(part).reshape(len(rows), *space.shape)
            for (key, space), part in zip(self._leaves.items(), parts, strict=True)
        }
        return shaped if self._nested else shaped[""]

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Give world ``i`` the seed ``seed + i`` at the next reset, and return the seed of each row's world."""
        self._seeds: list[int | None] = super().seed(seed)[: self._rows.num_worlds] * len(self.agents)
        return self._seeds

    def reset(self) -> Observations:
        worlds = self._rows.num_worlds
        options = self._options[:worlds] if any(self._options) else None
        observations, info = self._rows.reset(seed=self._seeds[:worlds], options=options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._rows._infos(info)
        self._returns[:] = self._lengths[:] = 0
        self._actions = None
        return self._unpacked(observations)

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> VecStep:
        if self._actions is None:
            raise ArgumentError("there are no actions to take, so call step_async(actions) before step_wait()")
        actions, self._actions, acted = self._actions, None, self._rows.playing
        return self._rows._step(actions, None, lambda result: self._report(result, acted))

    def _report(self, result: Step, acted: NDArray[np.bool_]) -> VecStep:
        observations, rewards, terminated, truncated, info = result
        # A stretch of padding counts as one episode, without statistics, that ends when the agent acts again.
        dones = (terminated | truncated) & (acted | self._rows.playing)
        self._returns += rewards
        self._lengths += acted
        infos = self._rows._infos(info)
        if "final_info" in info:
            final_infos = self._rows._infos(info["final_info"])
            for row in np.flatnonzero(np.tile(info["_final_obs"], len(self.agents))).tolist():
                self.reset_infos[row], infos[row] = infos[row], final_infos[row]
        for own in infos:
            own["TimeLimit.truncated"] = False
        ended = np.flatnonzero(dones)
        finals = self._unpacked(info["final_obs"][ended])
        seconds = round(time.monotonic() - self._start_time, 6)
        for k, row in enumerate(ended.tolist()):
            own = infos[row]
            own["terminal_observation"] = {key: part[k] for key, part in finals.items()} if self._nested else finals[k]
            own["TimeLimit.truncated"] = bool(truncated[row] and not terminated[row])
            if acted[row] and not self._monitored:
                own.setdefault("episode", {"r": float(self._returns[row]), "l": int(self._lengths[row]), "t": seconds})
                self._returns[row] = self._lengths[row] = 0
        return self._unpacked(observations), rewards.copy(), dones, infos

    def _row_indices(self, indices: Indices) -> list[int]:
        if indices is None:
            return list(range(self.num_envs))
        listed: Any = [indices] if is_integer(indices) else indices
        index = Integer(-self.num_envs, self.num_envs - 1)
        return [index.check(row, "an index", ArgumentError) % self.num_envs for row in listed]

    def _worlds(self, indices: Indices) -> list[int]:
        return [row % self._rows.num_worlds for row in self._row_indices(indices)]

    def _field(self, name: str, indices: Indices) -> list[Any]:
        engine = self.envs.engine  # type: ignore[union-attr]
        fields = layout_of(engine.kernel).fields
        if name not in fields:
            raise AttributeError(unknown(f"{layout_of(engine.kernel).name} field", name, fields))
        values = engine.field(name).copy()
        places = (divmod(row, self._rows.num_worlds) for row in self._row_indices(indices))
        return [values[world, a] if fields[name].by_agent else values[world] for a, world in places]

    def has_attr(self, attr_name: str) -> bool:
        if isinstance(self.envs, EmulatedVectorEnv):
            return all(self.envs._batch.map(attributes.has, attr_name))
        return super().has_attr("action_mask" if attr_name == "action_masks" else attr_name)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        """An attribute of each row's world. A native field with a value for each agent gives the row's own."""
        if attr_name in ("render_mode", "metadata"):
            return [getattr(self.envs, attr_name) for _ in self._row_indices(indices)]
        if isinstance(self.envs, EmulatedVectorEnv):
            return list(self.envs._batch.map(attributes.get, attr_name, rows=self._worlds(indices)))
        if attr_name in ("observation_space", "action_space", "spec"):
            return [getattr(self, attr_name, None) for _ in self._row_indices(indices)]
        if attr_name in layout_of(self.envs.engine.kernel).fields:
            return self._field(attr_name, indices)
        return read_worlds(self.envs, attr_name, self._worlds(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        """Set an attribute of each row's world."""
        if isinstance(self.envs, EmulatedVectorEnv):
            self.envs._batch.map(attributes.put, attr_name, value, rows=self._worlds(indices))
        elif attr_name in layout_of(self.envs.engine.kernel).fields:
            self.envs.engine.set_field(attr_name, value, self._mask(indices))
        else:
            write_worlds(self.envs, attr_name, value, self._mask(indices))

    def _mask(self, indices: Indices) -> NDArray[np.bool_]:
        return np.isin(np.arange(self._rows.num_worlds), self._worlds(indices))

    def env_method(self, method_name: str, *args: Any, indices: Indices = None, **kwargs: Any) -> list[Any]:
        """An emulated environment's method. Native worlds add ``set_params`` and ``action_masks`` to ``call``'s."""
        if isinstance(self.envs, EmulatedVectorEnv):
            return list(self.envs._batch.map(attributes.call, method_name, args, kwargs, rows=self._worlds(indices)))
        rows = self._row_indices(indices)
        if method_name == "action_masks":
            return [mask.astype(bool) for mask in self._field("action_mask", rows)]
        if method_name == "set_params":
            self.envs.set_params(self._mask(rows), *args, **kwargs)
            return [None] * len(rows)
        return call_worlds(self.envs, method_name, self._worlds(rows), args, kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """True for ``Monitor``, whose statistics every row has."""
        if isinstance(self.envs, EmulatedVectorEnv) and wrapper_class is not Monitor:
            return list(self.envs._batch.map(attributes.is_wrapped, wrapper_class, rows=self._worlds(indices)))
        return [wrapper_class is Monitor for _ in self._row_indices(indices)]

    def get_images(self) -> list[Any]:
        """One frame for each world."""
        return list(self.envs.render() or [None] * self._rows.num_worlds)

    def close(self) -> None:
        self.envs.close()
