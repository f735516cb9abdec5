"""Keeps an environment's Gymnasium spec accurate, and able to build the environment again in any process."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from operant.engine.internal import CarriedId, Entry, LazyEntry, full_id
from operant.vector._backend import EngineBackend

# The entry points take these themselves.
_NOT_PARAMETERS = {"env", "num_envs", "seed", "threads", "copy", "render_mode", "autoreset_mode", "obs_spec", "profile"}


def spec_arguments(env_id: str, entry: Entry | LazyEntry, varied: object, params: Mapping[str, Any]) -> dict[str, Any]:
    """The ``kwargs`` of an id's spec. If they are plain, a variant's are those of its original, and then its own.

    So the spec's JSON serves too, wherever the original is registered.
    """
    is_plain = all(isinstance(value, bool | int | float | str | None) for value in params.values())
    if not is_plain or not _NOT_PARAMETERS.isdisjoint(params):
        return {"env": CarriedId(env_id, entry)}
    original = gymnasium.registry.get(full_id(varied)) if isinstance(varied, str) else None
    if original is None or "env" not in original.kwargs:
        return {"env": CarriedId(env_id, entry), **params}
    return {**original.kwargs, "env": CarriedId(original.kwargs["env"], entry), **params}


class Specified:
    """States the engine's time limit in an environment's ``spec``, and the arguments that have been assigned."""

    def _running(self) -> EngineBackend:
        raise NotImplementedError

    @property
    def spec(self) -> EnvSpec | None:
        """Gymnasium's spec, with the time limit and the arguments now in force, or ``None`` if it has not set one."""
        return vars(self).get("spec")

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        vars(self)["spec"] = self._with_actual_limit(spec) if isinstance(spec, EnvSpec) else spec

    def _with_actual_limit(self, spec: EnvSpec) -> EnvSpec:
        backend = self._running()
        limit = backend.engine.max_episode_steps
        if (replaced := vars(self).pop("_replaced_limit", None)) is not None:
            kwargs = {name: value for name, value in spec.kwargs.items() if name != "max_episode_steps"}
            if replaced == -1:  # a spec without a limit would bring back the kernel's own
                kwargs["max_episode_steps"] = -1
            spec = dataclasses.replace(spec, kwargs=kwargs)
        if limit is None and not backend.batched:  # TimeLimit states its own
            return spec
        return dataclasses.replace(spec, max_episode_steps=limit)

    def _note_arguments(self, arguments: Mapping[str, object]) -> None:
        if isinstance(self.spec, EnvSpec):
            self.spec = dataclasses.replace(self.spec, max_episode_steps=None, kwargs={**self.spec.kwargs, **arguments})


def replace_limit(env: Specified, limit: int) -> None:
    """Say that ``gym.make`` has replaced the limit, for the spec that it is about to assign."""
    vars(env)["_replaced_limit"] = limit
