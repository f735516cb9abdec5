"""Constraints on arguments, and the messages that refuse them.

A constraint is declared once, as in ``Integer(1, 64)``. Its ``check`` returns the value in its plain
form, or raises the caller's type of error with "NAME must be WANTED, but is VALUE".
"""

from __future__ import annotations

import difflib
import math
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
ErrorType: TypeAlias = type[Exception]

INT64_MAX = 2**63 - 1
MAX_DEPTH = 100  # of containers inside containers
MAX_REPEATED_ITEMS = 2**23  # in containers that occur more than once
MAX_LISTED_ITEMS = 2**30  # in nested lists that are to become an array
_CONTAINERS = list, tuple, dict


def must_be(name: str, wanted: str, value: object) -> str:
    """The message for a value that is not what was wanted."""
    try:
        shown = f"{value!r:.80}"
    except ValueError:  # Python does not print an integer of thousands of digits
        shown = "too large to show"
    return f"{name} must be {wanted}, but is {shown}"


def unknown(what: str, name: object, known: Iterable[str], *, list_choices: bool = True) -> str:
    """The message for a name that is not among ``known``, with the nearest one that is."""
    by_lower = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name)[:200].lower(), by_lower, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    message = f"unknown {what} {name!r:.200}.{hint}"
    if not list_choices:
        return message
    choices = f"The choices are {', '.join(by_lower.values())}." if by_lower else "There are none."
    return f"{message} {choices}"


def is_integer(value: object) -> bool:
    """Return whether ``value`` is a Python or NumPy integer. A ``bool`` is not one."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def refuse_jax_key(seed: Any, error: ErrorType) -> None:
    """A raw key is a pair of 32-bit words, which would pass for two seeds. Other JAX arrays may hold seeds."""
    if type(seed).__module__.partition(".")[0] not in ("jax", "jaxlib"):
        return
    dtype, shape = str(getattr(seed, "dtype", "")), tuple(getattr(seed, "shape", ()))
    if dtype.startswith("key<") or (dtype == "uint32" and shape[-1:] == (2,)):
        raise error(
            "seed must be an integer or a sequence of integers, but is a JAX key. "
            "Pass the integer that you made the key from."
        )


class Constraint(Generic[T]):
    """The values that an argument may take."""

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> T:
        """``value`` in its plain form. ``type_error``, if given, is raised for a value of the wrong type."""
        raise NotImplementedError


class Integer(Constraint[int]):
    """A Python or NumPy integer from ``low`` to ``high`` inclusive. A bool is not one."""

    def __init__(self, low: int, high: int = INT64_MAX) -> None:
        self.low, self.high = low, high

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> int:
        if not is_integer(value):
            error = type_error or error
        elif self.low <= (number := int(value)) <= self.high:
            return number
        raise error(must_be(name, f"an integer from {self.low:,} to {self.high:,}", value))


class Real(Constraint[float]):
    """A number from ``low`` to ``high`` inclusive, and never NaN."""

    def __init__(
        self, low: float = -math.inf, high: float = math.inf, *, positive: bool = False, finite: bool = True
    ) -> None:
        self.low, self.high, self.positive, self.finite = low, high, positive, finite

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> float:
        if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
            raise (type_error or error)(must_be(name, self._wanted(), value))
        try:
            number = float(value)
        except OverflowError:
            number = -math.inf if value < 0 else math.inf
        inside = self.low <= number <= self.high
        if not inside or (self.positive and number <= 0) or (self.finite and math.isinf(number)):
            raise error(must_be(name, self._wanted(), value))
        return number

    def check_array(self, values: NDArray[Any], name: str, error: ErrorType) -> None:
        """Refuse an array, as ``real_array`` gives it, in which some element breaks the constraint."""
        if self.finite:
            check_elements(np.isfinite(values), values, name, "finite", error)
        else:
            check_elements(~np.isnan(values), values, name, "a number", error)
        if self.positive:
            check_elements(values > 0, values, name, "above 0", error)
        if self.low > -math.inf:
            check_elements(values >= self.low, values, name, f"at least {self.low}", error)
        if self.high < math.inf:
            check_elements(values <= self.high, values, name, f"at most {self.high}", error)

    def _wanted(self) -> str:
        limits = []  # one that is only the range of float32 goes without saying
        if self.positive:
            limits.append(" above 0")
        elif self.low > -1e38:
            limits.append(f" of at least {self.low:g}")
        if self.high < 1e38:
            limits.append(f" at most {self.high:g}")
        return ("a finite number" if self.finite else "a number") + " and".join(limits)


class Boolean(Constraint[bool]):
    """A Python or NumPy bool."""

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise (type_error or error)(must_be(name, "True or False", value))
        return bool(value)


class Instance(Constraint[Any]):
    """An instance of one of ``kinds``. The message lists their names, unless ``wanted`` says it better."""

    def __init__(self, *kinds: type, wanted: str | None = None) -> None:
        self.kinds, self.wanted = kinds, wanted

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> Any:
        if not isinstance(value, self.kinds):
            names = " or ".join(kind.__name__ for kind in self.kinds)
            wanted = self.wanted or f"{'an' if names[0] in 'AEIOaeio' else 'a'} {names}"
            raise (type_error or error)(must_be(name, wanted, value))
        return value


class Choice(Constraint[T]):
    """One of some strings, or a member of an enum of strings, given as itself or by its value.

    Letter case counts only if ``exact``, and the characters in ``ignore`` never do.
    """

    def __init__(self, options: Iterable[T], *, ignore: str = "", exact: bool = False) -> None:
        self._ignored, self._exact = str.maketrans("", "", ignore), exact
        self._by_name = {str(option.value if isinstance(option, Enum) else option): option for option in options}
        self._by_spelling = {self._spelling(name): option for name, option in self._by_name.items()}

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> T:
        text = value.value if isinstance(value, Enum) else value
        if not isinstance(text, str):
            error = type_error or error
        elif (spelling := self._spelling(text)) in self._by_spelling:
            return self._by_spelling[spelling]
        raise error(unknown(name, value, self._by_name))

    def _spelling(self, text: str) -> str:
        return (text if self._exact else text.lower()).translate(self._ignored)


class OrNone(Constraint[T | None]):
    """``None``, or what another constraint allows."""

    def __init__(self, constraint: Constraint[T]) -> None:
        self.constraint = constraint

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> T | None:
        return None if value is None else self.constraint.check(value, name, error, type_error)


def check_fields(owner: object, constraints: Mapping[str, Constraint[Any]], error: ErrorType, prefix: str = "") -> None:
    """Check these attributes of ``owner``, which may be a frozen dataclass, and store their plain forms."""
    for name, constraint in constraints.items():
        object.__setattr__(owner, name, constraint.check(getattr(owner, name), prefix + name, error))


def check_nesting(value: object, name: str, error: ErrorType) -> None:
    """Refuse lists, tuples and dicts that a recursive walk would crash on, or never finish."""
    if not isinstance(value, _CONTAINERS):
        return
    level = {id(value): (value, 1)}  # the containers at one depth, each with the number of ways to reach it
    repeated = 0
    for _ in range(MAX_DEPTH):
        deeper: dict[int, tuple[Any, int]] = {}
        for container, paths in level.values():
            repeated += (paths - 1) * len(container)
            for item in container.values() if isinstance(container, dict) else container:
                if isinstance(item, _CONTAINERS):
                    _, known_paths = deeper.get(id(item), (item, 0))
                    deeper[id(item)] = item, known_paths + paths
        if repeated > MAX_REPEATED_ITEMS:
            break
        if not deeper:
            return
        level = deeper
    raise error(
        f"{name} must not contain itself, be nested more than {MAX_DEPTH} deep or repeat more than "
        f"{MAX_REPEATED_ITEMS:,} items, but it does"
    )


def _check_first_items(values: object, name: str, error: ErrorType) -> None:
    """NumPy takes the shape from the first items, and would walk a list that holds itself for ever."""
    size = 1
    for _ in range(MAX_DEPTH):
        if not isinstance(values, list | tuple) or not values:
            return
        size, values = size * len(values), values[0]
        if size > MAX_LISTED_ITEMS:
            break
    raise error(
        f"{name} must not contain itself, be nested more than {MAX_DEPTH} deep or list more than "
        f"{MAX_LISTED_ITEMS:,} items, but it does"
    )


def real_array(values: Any, name: str, error: ErrorType) -> NDArray[Any]:
    """``values`` as an array of booleans, integers or floats, without a copy where it can."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if isinstance(values, (list, tuple)):
        _check_first_items(values, name, error)
    elif hasattr(values, "detach"):  # a PyTorch tensor; NumPy knows neither gradients nor bfloat16
        values = values.detach()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    # Merely naming numpy.ma would import it, which is slow.
    if "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise error(f"{name} must have a value in every place, but some are masked")
    try:
        exported = hasattr(values, "__dlpack__") and not hasattr(values, "__array__")
        array = np.from_dlpack(values) if exported else np.asarray(values)
        if array.dtype == object:
            array = np.array(array.tolist())
    except (TypeError, ValueError, RuntimeError, BufferError) as cause:
        raise error(f"{name} must be a regular array of numbers on the CPU: {cause}") from cause
    if array.dtype.kind not in "biuf":
        if isinstance(values, Mapping):
            raise error(f"{name} must be one array of numbers, but is a dict with the keys {list(values)!r:.200}")
        for place, value in np.ndenumerate(np.asarray(values, dtype=object)):
            if np.asarray(value).dtype.kind not in "biuf":
                raise error(f"{name}{subscript(place)} is {value!r:.80}, but must be a number of 64 bits or fewer")
        raise error(f"{name} must hold real numbers, but has dtype {array.dtype}")
    return array


def check_elements(good: NDArray[np.bool_], values: NDArray[Any], name: str, wanted: str, error: ErrorType) -> None:
    """Refuse the first element of ``values`` that is not ``good``."""
    if not good.all():
        place = first(~good)
        raise error(f"{name}{subscript(place)} is {values[place]!s}, but must be {wanted}")


def first(flags: NDArray[np.bool_]) -> tuple[int, ...]:
    """Return the index of the first true value in a boolean array, as a tuple."""
    return tuple(map(int, np.unravel_index(np.argmax(flags), flags.shape)))


def subscript(place: Sequence[Any]) -> str:
    """Return an index as it is written after an array's name in an error message, such as ``"[17, 2]"``."""
    return f"[{', '.join(map(str, place))}]" if len(place) else ""
