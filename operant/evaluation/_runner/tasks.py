"""Names a native batch's task, and finds what sets it apart from the default, in whichever way it was made."""

from __future__ import annotations

import dataclasses
import functools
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
    look_up,
    same_value,
    whole_game,
)
from operant.evaluation._result.plain import Plain, name_of, plain, shortest


class Task(NamedTuple):
    name: str
    params: dict[str, Plain]


def without_defaults(
    values: Mapping[str, Plain], defaults: Mapping[str, Plain], registered: Mapping[str, Plain] | None = None
) -> dict[str, Plain]:
    """A default is kept where the id was ``registered`` with another value."""
    return {
        name: value
        for name, value in values.items()
        if value != defaults.get(name, ...) or value != (registered or {}).get(name, value)
    }


def native_task(engine: BatchedEngine, env_id: str | None) -> Task:
    """``env_id`` is the id from which the batch was made, if that is known."""
    layout, outer = layout_of(engine.kernel), blueprint_of(engine)
    blueprint: Blueprint = layout.wrapping.kernel_blueprint or outer
    if env_id not in ENTRIES:
        env_id = _matching_id(blueprint, engine.kernel)
    params = _settings(engine.kernel, blueprint, env_id)
    if layout.wrapping.rules:
        params["wrappers"] = _wrappers(outer.source, layout)
    limit = outer.max_episode_steps or blueprint.max_episode_steps
    if not _is_usual_limit(limit, blueprint, layout, ENTRIES.get(env_id or "")):
        params["max_episode_steps"] = plain(limit or layout.max_episode_steps or -1)
    if env_id is None and layout.name.startswith("_") and not isinstance(blueprint.source, type):
        return Task(name_of(blueprint.source), params)
    return Task(env_id or layout.name, params)


def _wrappers(source: Any, layout: Layout) -> list[Plain]:
    """Innermost first, each with those of its settings that are not its defaults."""
    found: list[Plain] = []
    for name, _ in reversed(layout.wrapping.rules):
        settings = {}
        if type(source).__name__ == name:  # else a user's description has hidden it
            own, defaults = settings_of(source), {field.name: field.default for field in dataclasses.fields(source)}
            source = look_up(own.pop("_entry")).source
            del own["env"]
            settings = without_defaults(plain(own), plain(defaults))
        found.insert(0, {"class": name} | {key.lstrip("_"): value for key, value in settings.items()})
    return found


def _is_usual_limit(given: int | None, blueprint: Blueprint, layout: Layout, entry: Entry | LazyEntry | None) -> bool:
    """Whether the time limit is that of the built-in id, or else the kernel's own."""
    if isinstance(entry, LazyEntry) and entry.max_episode_steps is not None:
        return entry.max_episode_steps == (given or layout.max_episode_steps)
    if given is None:
        return True
    default = _default_kernel(blueprint.source, blueprint.params)
    return default is not None and given == (layout_of(default).max_episode_steps or -1)


def _source(entry: Entry | LazyEntry) -> Any:
    """Nothing is imported, since no batch was made from a module that is not loaded."""
    if isinstance(entry, Entry):
        return entry.source
    module, _, name = entry.source.partition(":")
    return getattr(sys.modules.get(module), name, None)


def _matching_id(blueprint: Blueprint, kernel: Kernel) -> str | None:
    """The id of this source whose arguments the batch shares most of, and the first such."""
    fitting = {}
    for env_id, entry in ENTRIES.items():
        source = _source(entry)
        if type(source) is not type(blueprint.source) or not _is_form_of(source, blueprint.source):
            continue
        given = {**_defaults(source), **blueprint.params} if entry.params else {}
        if all(name in given and same_value(given[name], value) for name, value in entry.params.items()):
            fitting[env_id] = entry.max_episode_steps == blueprint.max_episode_steps, len(entry.params)
    if fitting:
        return max(fitting, key=fitting.__getitem__)
    return _namesake(kernel) if hasattr(kernel, "task_settings") else None


def _is_form_of(registered: Any, source: Any) -> bool:
    """Whether ``source`` is the registered one, or its form in which every agent acts."""
    return same_value(registered, source) or same_value(whole_game(registered).source, source)


def _namesake(kernel: Kernel, env_id: str | None = None) -> str | None:
    """The built-in id that has this kernel's name. The configs of an orbital game are all variants of its first."""
    stem = f"operant/{layout_of(kernel).name}-v"
    name = env_id if env_id and env_id.startswith(stem) and isinstance(ENTRIES[env_id], LazyEntry) else f"{stem}0"
    return name if isinstance(ENTRIES.get(name), LazyEntry) else None


def _defaults(source: object) -> dict[str, object]:
    return _class_defaults(source) if isinstance(source, type) else {}


@functools.lru_cache(maxsize=64)  # it reads the source of a compiled class
def _class_defaults(kind: type) -> dict[str, object]:
    classes = kind.__mro__[: kind.__mro__.index(Kernel)]
    return {name: value for cls in reversed(classes) for name, value in defaults_of(cls).items()}


def _parameters(kernel: Kernel) -> dict[str, Plain]:
    """The present values, which all worlds of a run share."""
    layout = layout_of(kernel)
    fields = [field for field in layout.of_kind("parameter") if field.name not in layout.wrapping.drawn]
    return {field.name: plain(field.view[0] != 0 if field.is_flag else shortest(field.view[:1])[0]) for field in fields}


def _default_kernel(source: Any, arguments: Mapping[str, Any]) -> Kernel | None:
    try:
        return Blueprint(source, 1, arguments).build()
    except Exception:  # it has no default, so every value is worth recording
        return None


def _own_settings(kernel: Any) -> dict[str, Plain]:
    drawn = layout_of(kernel).wrapping.drawn
    settings = {name: value for name, value in kernel.task_settings().items() if name not in drawn}
    return plain(settings) | _parameters(kernel)


def _settings(kernel: Kernel, blueprint: Blueprint, env_id: str | None) -> dict[str, Plain]:
    entry = ENTRIES.get(env_id or "")
    registered = plain(entry.params) if entry else {}
    if hasattr(kernel, "task_settings"):
        namesake = _namesake(kernel, env_id)
        default = _default_kernel(look_up(namesake).source, {}) if namesake else None
        return without_defaults(_own_settings(kernel), _own_settings(default) if default else {}, registered)
    source, parameters = blueprint.source, _parameters(kernel)
    given = {**blueprint.params, **layout_of(kernel).pinned}
    arguments = {name: value for name, value in given.items() if name not in parameters}
    found = without_defaults(plain(arguments), plain(_defaults(source)), registered) if arguments else {}
    if not isinstance(source, type) and not isinstance(entry, LazyEntry):
        found = plain(settings_of(source)) | found
    if parameters:
        default = _default_kernel(source, arguments)
        found |= without_defaults(parameters, _parameters(default) if default else {}, registered)
    return found
