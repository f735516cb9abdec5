"""Tells whether a model keeps an episode's memory on itself, where two episodes or agents would share it.

Signatures settle most cases. They cannot tell an ``on_episode_end(episode_id)`` that logs from one that forgets, and
the first must keep its batch, so its bytecode is read. A doubt means one episode at a time, which is slow but right.
"""

from __future__ import annotations

import copy
import dis
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from operant.evaluation._hooks import overridden
from operant.evaluation._inference.model import BaseModel, bare_policy, best_method, own_callback, takes_episode_id
from operant.evaluation._inference.planners import is_planner
from operant.learning import Policy

_ASSIGNMENTS = "STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "STORE_SLICE"
_CLEARING_CALLS = "clear", "fill", "zero_", "fill_", "copyto", "setattr", "delattr"
_LOGGING_CALLS = "append", "add", "put", "print", "debug", "info"


def _nothing() -> None:
    pass


def _instructions(function: Callable[..., object]) -> list[dis.Instruction] | None:
    """``None`` for anything but a Python function or method."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not inspect.iscode(code) or not code.co_code:
        return None
    return [step for each in (code, *filter(inspect.iscode, code.co_consts)) for step in dis.get_instructions(each)]


def _is_empty(function: Callable[..., object]) -> bool:
    found, empty = _instructions(function), _instructions(_nothing) or []
    return found is not None and [each.opname for each in found] == [each.opname for each in empty]


def _reads(function: Callable[..., object], place: int) -> bool:
    """Whether it may use its parameter at this place, where a method's ``self`` is the first."""
    if (steps := _instructions(function)) is None:
        return True
    code = inspect.unwrap(function).__code__
    names = set(code.co_cellvars)
    for step in steps:
        if "LOAD_FAST" in step.opname:
            names.update(step.argval if isinstance(step.argval, tuple) else [step.argval])
    return place >= code.co_argcount or code.co_varnames[place] in names


def _mentions(function: Callable[..., object], *names: str) -> bool:
    """Whether it has an attribute, a key or an instruction with one of these names."""
    steps = _instructions(function) or []
    return any(step.opname in names or (isinstance(step.argval, str) and step.argval in names) for step in steps)


def _forgets(function: Callable[..., object], depth: int = 3) -> bool:
    """Whether it, or a method that it calls, assigns or clears anything. Counting and logging do not."""
    if (steps := _instructions(function)) is None or _mentions(function, *_CLEARING_CALLS):
        return True
    owner = getattr(function, "__self__", None)
    for at, step in enumerate(steps):
        before = [each.argrepr if each.opname != "BUILD_SLICE" else "slice" for each in steps[max(0, at - 2) : at]]
        if step.opname in _ASSIGNMENTS and "+=" not in before:
            return True
        if step.opname == "STORE_SUBSCR" and before[-1].startswith(("slice", "Ellipsis")):
            return True
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            if "reset" in step.argval:
                return True
            method = inspect.getattr_static(type(owner), step.argval, None)
            if depth and inspect.isfunction(method) and _forgets(method.__get__(owner), depth - 1):
                return True
    return False


def _only_logs(function: Callable[..., object]) -> bool:
    """Whether each of its calls adds to a log, and it stores no item."""
    steps = _instructions(function) or []
    calls = sum(step.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") for step in steps)
    logs = sum(isinstance(step.argval, str) and step.argval in _LOGGING_CALLS for step in steps)
    return calls <= logs and not _mentions(function, "STORE_SUBSCR", "DELETE_SUBSCR")


def _callbacks(model: object) -> Iterator[Callable[..., object]]:
    """Whatever a model, and the policies that it wraps, have for the end of an episode."""
    if is_planner(model):
        return
    for name in "on_episode_end", "reset":
        callback = getattr(model, name, None)
        is_inherited = getattr(callback, "__func__", None) is BaseModel.on_episode_end
        if callable(callback) and not is_inherited and not _is_empty(callback):
            yield callback
    if isinstance(model, BaseModel):
        yield from _callbacks(model.policy)


def keeps_memory(model: BaseModel) -> bool:
    """Whether it has a ``reset()``, or otherwise forgets between episodes without telling them apart."""
    if (policy := bare_policy(model)) is not None and not overridden(policy, Policy, "__call__"):
        return False
    method = best_method(model, chunked=False)
    if not method.batched and _mentions(method.function, "predict_index") and _forgets(method.function):
        return True
    for callback in _callbacks(model):
        if not takes_episode_id(callback):
            return True
        if not _reads(callback, int(inspect.ismethod(callback))):  # it cannot know whose memory it touches
            if _forgets(callback) or not _only_logs(callback):
                return True
        elif _forgets(callback) and not (method.takes_context and _mentions(method.function, "episode_id")):
            return True
    return False


def misses_its_reset(model: BaseModel) -> bool:
    """Whether it is one method of an object with memory, whose ``reset`` the run has not been given."""
    method = best_method(model, chunked=False).function
    if not inspect.ismethod(method) or own_callback(model) is not None:
        return False
    return any(_callbacks(method.__self__)) and _mentions(method, *_ASSIGNMENTS, "append")


def keeps_memory_by_episode(model: BaseModel) -> bool:
    """Whether it drops an entry when an episode ends. Episodes are then kept apart, but agents may not be."""
    return any(_mentions(callback, "pop", "DELETE_SUBSCR") for callback in _callbacks(model))


def forget(model: BaseModel) -> None:
    """Do what the end of an earlier episode would have, if that needs no episode's id."""
    if (callback := own_callback(model)) is not None and not takes_episode_id(callback):
        callback()


def separate_copy(model: BaseModel) -> BaseModel:
    """A model that shares no memory with this one, or a ``TypeError`` that says why there can be none."""
    for callback in _callbacks(model):
        if inspect.isfunction(callback) or (_forgets(callback) and not _reads(callback, 0)):
            raise TypeError("what it resets is kept outside it, where a copy would share it")
    try:
        twin: Any = copy.deepcopy(model)
    except Exception as cause:  # a class refuses with any error that it likes
        raise TypeError(f"it cannot be copied: {cause}") from cause
    if model.policy is not None and twin.policy is model.policy:
        raise TypeError("a copy of it is the same object")
    return twin
