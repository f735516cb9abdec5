"""Names a native batch's task, and finds what sets it apart from the default, in whichever way it was made."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from operant._utils.fingerprint import settings_of
from operant.engine import BatchedEngine, Kernel
from operant.engine.config import Blueprint
from operant.engine.internal import (
    ENTRIES,
    Entry,
    Layout,
    LazyEntry,
    blueprint_of,
    defaults_of,
    layout_of,
    same_value,
)
from operant.evaluation._result.plain import Plain, name_of, plain, shortest


class Task(NamedTuple):
    name: str
    params: dict[str, Plain]


def without_defaults(values: Mapping[str, Plain], defaults: Mapping[str, Plain]) -> dict[str, Plain]:
    return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}


def native_task(engine: BatchedEngine, env_id: str | None) -> Task:
    """``env_id`` is the id from which the batch was made, if that is known."""
    layout, outer = layout_of(engine.kernel), blueprint_of(engine)
    blueprint: Blueprint = layout.wrapping.kernel_blueprint or outer
    if env_id not in ENTRIES:
        env_id = _matching_id(blueprint, layout)
    params = _settings(engine.kernel, blueprint, env_id)
    if layout.wrapping.rules:
        params["wrappers"] = [_wrapper(name, rules) for name, rules in layout.wrapping.rules]
    limit = outer.max_episode_steps or blueprint.max_episode_steps
    entry = ENTRIES.get(env_id or "")
    if limit is not None and not (isinstance(entry, LazyEntry) and limit == entry.max_episode_steps):
        params["max_episode_steps"] = plain(limit)
    if env_id is None and layout.name.startswith("_") and not isinstance(blueprint.source, type):
        return Task(name_of(blueprint.source), params)
    return Task(env_id or layout.name, params)


def _wrapper(name: str, rules: object) -> Plain:
    settings = plain(rules)
    return {"class": name, **settings} if isinstance(settings, dict) else {"class": name, "settings": settings}


def _source(entry: Entry | LazyEntry) -> Any:
    """Nothing is imported, since no batch was made from a module that is not loaded."""
    if isinstance(entry, Entry):
        return entry.source
    module, _, name = entry.source.partition(":")
    return getattr(sys.modules.get(module), name, None)


def _matching_id(blueprint: Blueprint, layout: Layout) -> str | None:
    """The id of this source whose arguments the batch shares most of, and the first such."""
    fitting = {}
    for env_id, entry in ENTRIES.items():
        source = _source(entry)
        if type(source) is not type(blueprint.source) or not same_value(source, blueprint.source):
            continue
        given = {**_defaults(source), **blueprint.params}
        if all(name in given and same_value(given[name], value) for name, value in entry.params.items()):
            fitting[env_id] = entry.max_episode_steps == blueprint.max_episode_steps, len(entry.params)
    if fitting:
        return max(fitting, key=fitting.__getitem__)
    if layout.read_settings is not None:  # its configs are all variants of the id that has its name
        return next((name for name in ENTRIES if name.rpartition("-v")[0] == f"operant/{layout.name}"), None)
    return None


def _defaults(source: object) -> dict[str, object]:
    if not isinstance(source, type):
        return {}
    classes = source.__mro__[: source.__mro__.index(Kernel)]
    return {name: value for cls in reversed(classes) for name, value in defaults_of(cls).items()}


def _parameters(layout: Layout) -> dict[str, Plain]:
    """The present values, which all worlds of a run share."""
    fields = [field for field in layout.of_kind("parameter") if field.name not in layout.wrapping.drawn]
    return {field.name: plain(field.view[0] != 0 if field.is_flag else shortest(field.view[:1])[0]) for field in fields}


def _default_layout(source: Any, arguments: Mapping[str, Any]) -> Layout | None:
    try:
        return layout_of(Blueprint(source, 1, arguments).build())
    except Exception:  # it has no default, so every value is worth recording
        return None


def _settings(kernel: Kernel, blueprint: Blueprint, env_id: str | None) -> dict[str, Plain]:
    layout, source = layout_of(kernel), blueprint.source
    parameters = _parameters(layout)
    if layout.read_settings is not None:
        original = _original_source(layout)
        default = original and _default_layout(original, {})
        defaults = plain(default.read_settings()) | _parameters(default) if default else {}
        return without_defaults(plain(layout.read_settings()) | parameters, defaults)
    arguments = {**blueprint.params, **layout.pinned}
    arguments = {name: value for name, value in arguments.items() if name not in parameters}
    found = without_defaults(plain(arguments), plain(_defaults(source))) if arguments else {}
    is_built_in = isinstance(ENTRIES.get(env_id or ""), LazyEntry)
    if not isinstance(source, type) and not is_built_in:
        found = plain(settings_of(source)) | found
    if parameters:
        default = _default_layout(source, arguments)
        found |= without_defaults(parameters, _parameters(default) if default else {})
    return found


def _original_source(layout: Layout) -> Any:
    """The description of the built-in id that has this kernel's name."""
    for env_id, entry in ENTRIES.items():
        if isinstance(entry, LazyEntry) and env_id.rpartition("-v")[0] == f"operant/{layout.name}":
            return entry.load(env_id).source
    return None
