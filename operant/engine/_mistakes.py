"""Refuses a kernel that would crash or do nothing, and says which line to change.

Compiled modules call ``hook_raised`` and ``refuse_unassigned`` by name, so both stay here as they are.
"""

from __future__ import annotations

import inspect
import json
import os
import re
import traceback
from collections.abc import Iterator
from types import CodeType
from typing import NoReturn, TypedDict

from operant.engine._attributes import compiled_hooks, is_compiled, view_is_assigned
from operant.engine.errors import ConfigError
from operant.engine.kernel import Kernel, has_hook, layout_of, member_of

_RANGE = "Py_ssize_t start, Py_ssize_t stop"
_PARAMETERS = {"reset": "Py_ssize_t i", "step": _RANGE, "observe": _RANGE, "derive": _RANGE}
_CALLBACKS = ("before_step", "after_step", "after_reset")
_DECLARATION = re.compile(r"= *self\.(state|parameter|option|derived|output|info|actions)\(")
_DTYPES = {
    **{"float": "float32", "double": "float64", "signed char": "int8", "char": "int8", "unsigned char": "uint8"},
    **{"short": "int16", "unsigned short": "uint16", "int": "int32", "unsigned int": "uint32", "bool": "bool"},
    **{"long": "int64", "long long": "int64", "unsigned long": "uint64", "unsigned long long": "uint64"},
}


class _Record(TypedDict):
    """What the build knows of one compiled class."""

    needs: dict[str, list[tuple[str, str, int]]]  # by hook: the name, place of use and offset of each memoryview
    mentions: list[str]  # the hooks' names that its methods look up on `self` as Python attributes


def _record(cls: type) -> _Record | None:
    """Operant's own classes have none, and nor do those that were packaged with an older release."""
    text = vars(cls).get("__operant_hooks__")
    return json.loads(text) if text else None


def _classes(kernel: Kernel) -> list[type]:
    return [cls for cls in type(kernel).__mro__ if cls not in (Kernel, object)]


def _last_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Not counting Cython's support code, which has no file."""
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame for frame in reversed(frames) if frame.filename.endswith((".py", ".pyx", ".pxi", ".pxd"))), None)


def hook_raised(kernel: Kernel, error: BaseException) -> None:
    """Have the call that is under way raise this. The first exception wins."""
    layout = layout_of(kernel)
    if type(error) is IndexError and not re.search(r":\d+: ", str(error)) and (frame := _last_frame(error)):
        error.args = (f"{frame.filename}:{frame.lineno}: {error}",)
    if layout.interrupt is None:
        layout.interrupt = error
        Kernel.fail_with(kernel, 0, error)


def refuse_unassigned(kernel: Kernel, name: str, place: str) -> NoReturn:
    raise ConfigError(
        f"{place}: Memoryview is not initialized: {type(kernel).__name__} uses self.{name}, which has no array. "
        f'Assign it in __init__, as in `self.{name} = self.state("{name}")`.'
    )


def check_views(kernel: Kernel) -> None:
    """Refuse a kernel that lacks a memoryview which one of its hooks is sure to use."""
    seen: set[str] = set()
    classes = list(filter(is_compiled, _classes(kernel)))
    for cls in classes:
        if (record := _record(cls)) is None:  # there is no telling which hooks it overrides
            return
        if cls.__module__ != classes[0].__module__ and has_callbacks(kernel):  # one may assign its base's views
            return
        for hook in sorted(record["needs"].keys() - seen):
            seen.add(hook)
            for name, place, offset in record["needs"][hook]:
                if not view_is_assigned(kernel, offset):
                    refuse_unassigned(kernel, name, place)


def check_hooks(kernel: Kernel) -> None:
    """Refuse a hook that the engine would never call, and a kernel that a step would leave as it is."""
    kind, compiled = type(kernel).__name__, compiled_hooks(kernel)
    missing = _hooks_with_work(kernel) - compiled
    for hook, parameters in _PARAMETERS.items():
        method = inspect.getattr_static(type(kernel), hook, None)
        meant_as_hook = callable(method) and (hook in missing or _takes(method, 2 + parameters.count(",")))
        if meant_as_hook and not _is_called(kernel, hook):
            raise ConfigError(
                f"{_place_of(method)}{kind}.{hook} is written with `def`, so the engine would never call it. In a .pyx "
                f"file, write `{_signature(hook)}`. Python code goes in before_step, after_step or after_reset."
            )
    could_have_one = any(map(is_compiled, _classes(kernel)))  # a class in Python alone may just hold state
    if "step" in missing and could_have_one:
        raise ConfigError(
            f"{kind} has no step hook, so its actions would do nothing. Add `{_signature('step')}`, or look for "
            "a misspelt name."
        )


def has_callbacks(kernel: Kernel) -> bool:
    return any(has_hook(kernel, name) for name in _CALLBACKS)


def _hooks_with_work(kernel: Kernel) -> set[str]:
    """Those that the declarations call for, unless callbacks or commands may do the work."""
    layout = layout_of(kernel)
    work = {
        "step": layout.action_spaces and member_of(kernel, "commands") is None,
        "reset": layout.of_kind("state"),
        "observe": layout.of_kind("output") or "action_mask" in layout.fields,
        "derive": layout.of_kind("derived"),
    }
    return set() if has_callbacks(kernel) else {hook for hook in work if work[hook]}


def _signature(hook: str) -> str:
    return f"cdef void {hook}(self, {_PARAMETERS[hook]}) noexcept nogil:"


def _takes(method: object, count: int) -> bool:
    code = getattr(method, "__code__", None)
    return code is not None and code.co_argcount == count


def _place_of(method: object) -> str:
    code = getattr(method, "__code__", None)
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}: " if code else ""


def _is_called(kernel: Kernel, name: str) -> bool:
    """Whether the kernel's other code may call its Python method of this name."""
    for cls in _classes(kernel):
        if is_compiled(cls):
            record = _record(cls)
            if name in record["mentions"] if record else name in vars(cls):
                return True
            continue
        methods = (inspect.unwrap(value) for key, value in vars(cls).items() if key != name and callable(value))
        if any(name in _names(method.__code__) for method in methods if inspect.isfunction(method)):
            return True
    return False


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def explain(error: Exception) -> Exception | None:
    """A better error, if Cython raised this one in a kernel's constructor for a common mistake."""
    frame = _last_frame(error)
    if not frame or not frame.filename.endswith((".pyx", ".pxi")) or not (remedy := _remedy(error, frame.line or "")):
        return None
    kind = ConfigError if isinstance(error, ValueError) else type(error)
    quoted = f"\n    {frame.line}" if frame.line else ""
    return kind(f"{frame.filename}:{frame.lineno}: {str(error).rstrip('.')}.{quoted}\n{remedy}")


def _remedy(error: Exception, line: str) -> str | None:
    message = str(error)
    if isinstance(error, AttributeError):
        found = re.search(r"object has no attribute '(\w+)'", message)
        if not found or not re.search(rf"\bself\.{found[1]}\b[^=(]*=(?!=)", line):
            return None
        if found[1] == "observation_space":
            return "A kernel's observation space follows from the fields that it names in `self.observes(...)`."
        return (
            "A cdef class has only the attributes that it declares. Add a line to the class, such as "
            f"`cdef float[::1] {found[1]}` for a field or `cdef int {found[1]}` for a number."
        )
    if found := re.match(r"Buffer dtype mismatch, expected '(?:const )?(.+?)' but got '(.+?)'", message):
        declared, given = found.groups()
        other = f", or give the array `dtype=np.{_DTYPES[declared]}`" if declared in _DTYPES else ""
        return (
            f"The memoryview is declared as `{declared}`, but its array holds `{given}`. Declare it as "
            f"`{'unsigned char' if given == 'bool' else given}`{other}. A field is `float` unless it has a dtype, "
            "and a bool field or a discrete action is `int`."
        )
    if found := re.match(r"Buffer has wrong number of dimensions \(expected \d+, got (\d+)\)", message):
        axes = ", ".join([*[":"] * (int(found[1]) - 1), "::1"])
        return (
            f"Declare the memoryview with `[{axes}]`. A field has an axis for the worlds as well as those of its "
            "shape, and so do actions: a Box of one number is `self.actions()[0]`."
        )
    if re.search(r"not (C-|Fortran )?contiguous", message):
        return (
            "`::1` says that an axis is contiguous. Put it on the last axis alone, as in `float[:, ::1]`, and keep "
            "the array as it was declared. For a column or a transpose, write `:` in its place."
        )
    if re.match(r"only (0-dimensional|length-1) arrays", message) and _DECLARATION.search(line):
        return "A field has a value for each world. Declare it as a memoryview, such as `float[::1]`, and index it."
    if "source array is read-only" in message:
        return "A table or a constant is read-only. Declare its memoryview `const`, as in `cdef const float[::1]`."
    return None
