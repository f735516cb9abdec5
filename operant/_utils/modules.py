"""Imports on first use, and gives classes and functions a ``__module__`` that stays when their files move."""

from __future__ import annotations

import importlib.util
import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import ForwardRef, TypeVar

T = TypeVar("T")

_IMMUTABLE_TYPE = 1 << 8  # the flag of a compiled class, whose module cannot be changed


def require(module: str, function: str, remedy: str) -> None:
    """Refuse a call to ``operant.FUNCTION`` if the library that it needs is missing."""
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(f"operant.{function} needs {module}, which is not installed. {remedy}", name=module)


def import_with_parents(name: str) -> ModuleType:
    """Python locks a module before its package, so two threads that start from either end can deadlock."""
    if package := name.rpartition(".")[0]:
        import_with_parents(package)
    return importlib.import_module(name)


def set_module(thing: object, module: str) -> None:
    if isinstance(thing, type):
        # typing.get_type_hints would look for the annotations' names in the new module.
        annotations = vars(thing).get("__annotations__", {})
        for name, annotation in annotations.items():
            if isinstance(annotation, str):
                annotations[name] = ForwardRef(annotation, module=thing.__module__, is_class=True)
        for member in vars(thing).values():
            method = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            if inspect.isfunction(method) and method.__module__ == thing.__module__:
                method.__module__ = module
    thing.__module__ = module


def publish(package: str, namespace: Mapping[str, object], names: list[str]) -> None:
    """Make pickles and messages name ``package`` for those of ``names`` that its private modules define."""
    for name in names:
        thing = namespace[name]
        movable = inspect.isfunction(thing) or (isinstance(thing, type) and not thing.__flags__ & _IMMUTABLE_TYPE)
        if movable and thing.__module__.startswith(f"{package}._"):
            set_module(thing, package)


def picklable(thing: T) -> T:
    """Mark a private class or function that pickles name. It needs a row in ``operant._compat.PRIVATE``."""
    set_module(thing, "operant._compat")
    return thing
