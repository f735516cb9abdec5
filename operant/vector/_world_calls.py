"""``get_attr``, ``set_attr`` and ``call`` on a native batch, as Gymnasium's ``SyncVectorEnv`` has them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import must_be, unknown
from operant.engine import ArgumentError
from operant.vector._accessors import AbsentAccessor, Accessor
from operant.vector._exposed import accessors_of

# The attributes that all worlds share, by a single environment's name for them and the batch's.
_OF_BATCH = {
    "observation_space": "single_observation_space",
    "action_space": "single_action_space",
    "metadata": "metadata",
    "render_mode": "render_mode",
    "spec": "spec",
}


def _accessor(envs: Any, name: str) -> Accessor:
    backend = envs._running()
    backend.check_open()
    if not isinstance(name, str):
        raise TypeError(must_be("an attribute's name", "a string", name))
    accessors = accessors_of(backend)
    if name not in accessors:
        known = [each for each, one in accessors.items() if each[0] != "_" and not isinstance(one, AbsentAccessor)]
        raise AttributeError(unknown(f"{backend.name} attribute", name, known))
    return accessors[name]


def read_worlds(envs: Any, name: str, worlds: Sequence[int]) -> list[Any]:
    """An attribute of some worlds of a native batch."""
    if name in _OF_BATCH:
        return [getattr(envs, _OF_BATCH[name])] * len(worlds)
    if name == "np_random":
        generators = envs._world_generators()
        return [generators[world] for world in worlds]
    if name == "np_random_seed":
        seeds = envs._running().known_seeds()
        return [-1 if seeds is None else int(seeds[world]) for world in worlds]
    return _accessor(envs, name).read_copies(envs, worlds)


def write_worlds(envs: Any, name: str, value: object, chosen: NDArray[np.bool_]) -> None:
    """Give the chosen worlds one value, or theirs from an array with a row for each world."""
    if name == "np_random":
        kept = envs._world_generators()
        envs._set_world_generators([value if flag else own for flag, own in zip(chosen, kept, strict=True)])
    else:
        _writable(envs, name).write(envs, value, chosen)


def _write_each(envs: Any, name: str, values: Sequence[Any]) -> None:
    if len(values) != envs.num_envs:
        raise ArgumentError(
            f"a list or a tuple must have a value of {name} for each of {envs.num_envs} worlds, but has "
            f"{len(values)}. To give them all one value with several parts, pass an array."
        )
    if name == "np_random":
        envs._set_world_generators(values)
    else:
        _writable(envs, name).write_each(envs, values)


def _writable(envs: Any, name: str) -> Accessor:
    if name == "np_random_seed":
        raise AttributeError("np_random_seed cannot be set. Give the seeds to reset.")
    if name in _OF_BATCH:
        raise AttributeError(f"{name} belongs to the whole batch, so it cannot be set for each world")
    return _accessor(envs, name)


class WorldCalls:
    num_envs: int

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return a tuple with a copy of each world's value of a field, a parameter or another attribute."""
        return tuple(read_worlds(self, name, range(self.num_envs)))

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute in every world. If any value is refused, no world changes.

        Parameters
        ----------
        name : str
            A state field, a parameter or another attribute. An unknown name raises ``AttributeError``.
        values : object
            As in Gymnasium, a list or a tuple has a value for each world, and anything else is one value for all.
            An array with a row for each world counts as such a list.

        Examples
        --------
        >>> import numpy as np
        >>> import operant
        >>> envs = operant.make("Pendulum-v1", 3)
        >>> envs.set_attr("g", [1.6, 3.7, 9.8])
        >>> envs.set_attr("state", np.zeros(2))
        >>> envs.get_attr("g"), envs.get_attr("theta")
        ((1.6, 3.7, 9.8), (0.0, 0.0, 0.0))
        """
        if isinstance(values, list | tuple):
            _write_each(self, name, values)
        else:
            write_worlds(self, name, values, np.ones(self.num_envs, bool))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method for each world, and return a tuple of the results.

        Parameters
        ----------
        name : str
            ``"render"``, or a method that the kernel exposes. Any other attribute is read, as by ``get_attr``.
        *args, **kwargs
            The method's arguments.
        """
        return tuple(call_worlds(self, name, range(self.num_envs), args, kwargs))


def _get_wrapper_attr(envs: Any, worlds: Sequence[int], name: str) -> list[Any]:
    return read_worlds(envs, name, worlds)


def _has_wrapper_attr(envs: Any, worlds: Sequence[int], name: str) -> list[bool]:
    try:
        read_worlds(envs, name, worlds)
    except AttributeError:
        return [False] * len(worlds)
    return [True] * len(worlds)


def _set_wrapper_attr(envs: Any, worlds: Sequence[int], name: str, value: object, *, force: bool = True) -> list[bool]:
    if not force and not all(_has_wrapper_attr(envs, worlds, name)):
        return [False] * len(worlds)
    write_worlds(envs, name, value, np.isin(np.arange(envs.num_envs), worlds))
    return [True] * len(worlds)


_WRAPPER_METHODS: dict[str, Callable[..., list[Any]]] = {
    "get_wrapper_attr": _get_wrapper_attr,
    "has_wrapper_attr": _has_wrapper_attr,
    "set_wrapper_attr": _set_wrapper_attr,
}


def refuse_batch_method(name: str) -> None:
    if name in ("step", "reset", "close"):
        raise ArgumentError(f"{name!r} cannot be called on each world separately, so use the batch's own {name}()")


def call_worlds(envs: Any, name: str, worlds: Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    refuse_batch_method(name)
    if name == "render":
        return [envs.render_world(world, *args, **kwargs) for world in worlds]
    if name in _WRAPPER_METHODS:
        return _WRAPPER_METHODS[name](envs, worlds, *args, **kwargs)
    values = read_worlds(envs, name, worlds)
    if (args or kwargs) and not all(map(callable, values)):
        raise TypeError(f"{name} is not a method, so it takes no arguments. To set it, use set_attr.")
    return [value(*args, **kwargs) if callable(value) else value for value in values]
