"""What a result says of its run: the environment's public name and parameters, the model, and our version."""

from __future__ import annotations

import functools
import hashlib
import inspect
import re
from collections.abc import Mapping
from typing import Any, TypedDict

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from operant._utils.agents import stored_name
from operant._utils.fingerprint import settings_of
from operant._utils.signatures import signature_of
from operant._version import __version__
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import emulated_backend_of
from operant.engine import BatchedEngine
from operant.evaluation._inference.model import BaseModel
from operant.evaluation._inference.planners import is_planner
from operant.evaluation._result.plain import Plain, name_of, plain
from operant.evaluation._runner.tasks import Task, native_task, without_defaults
from operant.learning import Policy
from operant.vector import VectorEnv

# Wrappers that change no episode.
_NEUTRAL = "Wrapper", "BaseParallelWrapper", OrderEnforcing.__name__, PassiveEnvChecker.__name__
_MAX_SETTINGS = 8  # a model with more is a learner, whose settings say little about how it plays
_SECRET = re.compile(r"passw|secret|token|api_?key|credential", re.IGNORECASE)


class Provenance(TypedDict):
    """Arguments of ``RunResult``."""

    env: str
    params: dict[str, Plain]
    model: str | dict[str, str]
    operant_version: str


def provenance(
    envs: VectorEnv | EmulatedVectorEnv,
    env: object,
    env_id: str | None,
    params: Mapping[str, Any],
    models: Mapping[Any, object],
) -> Provenance:
    """``envs`` came from ``env`` and ``params``. ``models`` is by agent, with ``None`` for a single agent."""
    if isinstance(envs, VectorEnv):
        name, found = native_task(envs.engine, env_id)
    else:
        name, found = _emulated_task(envs, every_world=env is envs)
    if not isinstance(env, EnvSpec) and not isinstance(envs, VectorEnv):
        # A function's arguments need not reach the environment under their own names.
        given = {**env.keywords, **params} if isinstance(env, functools.partial) else params
        found = {**plain(_without_rendering(given)), **found}
    found |= {key: "<hidden>" for key, value in found.items() if isinstance(value, str) and _SECRET.search(key)}
    names = {str(stored_name(agent)): model_name(model) for agent, model in models.items()}
    model = names["None"] if None in models else names
    return Provenance(env=name, params=found, model=model, operant_version=__version__)


def model_name(model: object) -> str:
    """Its class or function, with those of its settings that are numbers. A string might be a password."""
    if isinstance(model, BaseModel) and model.policy is not None and type(model).__module__.startswith("operant."):
        return model_name(model.policy)
    if isinstance(model, Policy):
        arrays = *model.parameters.values(), *model.statistics.values()
        weights = hashlib.blake2b(b"".join(array.tobytes() for array in arrays), digest_size=4).hexdigest()
        memory = ", memory=True" if model.memory else ""
        return f"{name_of(model)}(hidden={model.hidden}{memory}, weights={weights!r})"
    if is_planner(model):
        from operant.planning.internal import planner_settings

        settings = planner_settings(model)
        shown = [f"{name}={model_name(own) if name == 'value' else plain(own)}" for name, own in settings.items()]
        return f"{name_of(model)}({', '.join(shown)})"
    if inspect.ismethod(model):
        return f"{model_name(model.__self__)}.{model.__name__}"
    # From Python 3.14 a partial counts as a routine.
    if not isinstance(model, functools.partial) and (isinstance(model, type) or inspect.isroutine(model)):
        return name_of(model)
    try:
        settings = model.keywords if isinstance(model, functools.partial) else settings_of(model)
    except Exception:  # a user's class may raise anything
        settings = {}
    shown = [f"{name}={value!r}" for name, value in plain(settings).items() if _is_brief(value)]
    return f"{name_of(model)}({', '.join(shown)})" if 0 < len(shown) <= _MAX_SETTINGS else name_of(model)


def _is_brief(value: Plain) -> bool:
    is_numbers = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
    return (is_numbers or isinstance(value, int | float)) and len(repr(value)) <= 80


def _emulated_task(envs: EmulatedVectorEnv, every_world: bool) -> Task:
    """The environments of the caller's own batch may differ, and then a parameter has a value for each."""
    backend = emulated_backend_of(envs)
    tasks = backend.map(_python_task, backend.name, rows=None if every_world else [0])
    params = {}
    for name in dict.fromkeys(name for task in tasks for name in task.params):
        values = [task.params.get(name) for task in tasks]
        params[name] = values[0] if len(set(map(repr, values))) == 1 else {"by world": values}
    return Task(" + ".join(dict.fromkeys(task.name for task in tasks)), params)


def _without_rendering(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name != "render_mode"}


def _python_task(env: Any, name: str) -> Task:
    """A Gymnasium or PettingZoo environment's task. It runs in that environment's process."""
    try:
        inner = env.unwrapped
        spec = spec if isinstance(spec := getattr(inner, "spec", None), EnvSpec) else None
        if isinstance(engine := getattr(inner, "engine", None), BatchedEngine):
            name, params = native_task(engine, spec.id if spec else None)
        else:
            name, params = spec.id if spec else name, _arguments(inner, spec)
        if isinstance(env, gymnasium.Env):
            params |= _wrapping(env, params.get("wrappers", []), gymnasium.registry.get(name), params)
        return Task(name, params)
    except Exception:  # a user's class may raise anything, and can be scored all the same
        return Task(name, {})


def _arguments(env: object, spec: EnvSpec | None) -> dict[str, Plain]:
    """Those with which it was made, or else the attributes that are named after its constructor's."""
    attributes = settings_of(env)
    given = spec.kwargs if spec else getattr(env, "_ezpickle_kwargs", None) or attributes
    parameters = signature_of(type(env).__init__).parameters
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    numbers = {name: value for name, value in attributes.items() if isinstance(defaults.get(name), int | float)}
    registered = gymnasium.registry.get(spec.id) if spec else None
    present = plain(_without_rendering({**given, **numbers}))  # someone may have assigned to those
    return without_defaults(present, plain(defaults), plain(registered.kwargs) if registered else None)


def _wrapping(env: Any, inner: list[Plain], registered: EnvSpec | None, params: dict[str, Plain]) -> dict[str, Plain]:
    """The wrappers, innermost first, and the time limit unless it is the registered one."""
    wrappers: list[Plain] = []
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if type(env) is TimeLimit:
            limits.append(env._max_episode_steps)
        elif name_of(env) not in _NEUTRAL:
            settings = getattr(env, "__dict__", {}).get("_saved_kwargs") or settings_of(env)
            wrappers.insert(0, {"class": name_of(env), **plain(settings)})
        env = env.env
    found: dict[str, Plain] = {"wrappers": inner + wrappers} if wrappers else {}
    if limits and params.get("max_episode_steps") == -1:  # ours leaves its limit to the wrapper
        del params["max_episode_steps"]
    if limits and min(limits) != (registered and registered.max_episode_steps):
        found["max_episode_steps"] = plain(min(limits))
    return found
