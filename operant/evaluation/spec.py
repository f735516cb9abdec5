"""Says what a model takes and gives, by role, so that one model fits many environments."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from operant._utils.trees import paths
from operant._utils.validation import Choice, Instance, Integer, OrNone, check_fields
from operant.evaluation._options import TEXT, checked

__all__ = ["NO_ADAPTER", "AdapterResolutionError", "Concat", "Custom", "Image", "ModelSpec", "State", "Tags", "Text"]


class AdapterResolutionError(ValueError):
    """A model's spec does not fit the environment, or names an entrypoint that is not trusted."""


class _Raw(enum.Enum):
    NO_ADAPTER = "NO_ADAPTER"

    def __repr__(self) -> str:
        return self.name


NO_ADAPTER = _Raw.NO_ADAPTER
"""As a model's ``spec``: it wants raw observations, even from an environment that has ``Tags``."""


@dataclass(frozen=True)
class _Role:
    role: str

    def __post_init__(self) -> None:
        checked(self.role, "a role", TEXT)


@dataclass(frozen=True)
class State(_Role):
    """The part with this role, as one flat vector for each row."""

    dtype: DTypeLike = np.float32


@dataclass(frozen=True, init=False)
class Concat:
    """The parts with these roles, flattened and joined in this order."""

    roles: tuple[str, ...]
    dtype: DTypeLike

    def __init__(self, *roles: str, dtype: DTypeLike = np.float32) -> None:
        if not roles or not all(isinstance(role, str) for role in roles):
            raise TypeError(f"Concat takes one or more roles, as strings, but was given {roles!r:.80}")
        object.__setattr__(self, "roles", roles)
        object.__setattr__(self, "dtype", dtype)


@dataclass(frozen=True)
class Image(_Role):
    """The picture with this role, as (height, width, channels).

    Parameters
    ----------
    size : (height, width), optional
        Resize it, by the nearest pixel.
    channels_first : bool
    normalize : bool
        Give float32, with integer pixels divided by 255.
    """

    _: KW_ONLY
    size: tuple[int, int] | None = None
    channels_first: bool = False
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is not None:
            if np.shape(self.size) != (2,):
                raise ValueError(f"an image's size is (height, width), but this is {self.size!r:.80}")
            object.__setattr__(self, "size", tuple(checked(n, "an image's size", Integer(1, 2**14)) for n in self.size))


@dataclass(frozen=True)
class Text(_Role):
    """The run's instruction, else the environment's text with this role, else ``fallback``.

    A row holds a string, or with ``container="list"`` a list of one string. A batch is a list of rows.
    """

    role: str = "instruction"
    _: KW_ONLY
    container: str = "string"
    fallback: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, {"container": Choice(["string", "list"], exact=True)}, ValueError)
        checked(self.fallback, "a text's fallback", OrNone(TEXT))


@dataclass(frozen=True)
class Custom:
    """An input computed from one raw observation, or from the batch if the function is ``operant.batched``.

    ``source`` is the function, or an entrypoint ``"module:callable"``. Importing a module runs its code,
    so an entrypoint needs ``trust_entrypoints``. That is a gate, and no sandbox.
    """

    source: Callable[[Any], Any] | str

    def __post_init__(self) -> None:
        if not callable(self.source):
            checked(self.source, "a custom input", Instance(str, wanted="a function or a 'module:callable' string"))
            if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", self.source):
                raise ValueError(f"an entrypoint looks like 'module:callable', but this is {self.source!r:.80}")


_INPUT = Instance(State, Concat, Image, Text, Custom, wanted="an input such as State(role)")


def _with_tuples(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: _with_tuples(branch) for key, branch in tree.items()}
    return tuple(map(_with_tuples, tree)) if isinstance(tree, list | tuple) else tree


@dataclass(frozen=True)
class ModelSpec:
    """A model's inputs and outputs.

    Parameters
    ----------
    inputs : a leaf, or dicts and tuples of leaves
        ``State``, ``Concat``, ``Image``, ``Text`` or ``Custom``. The model receives the same tree, filled in.
    actions : dict, optional
        The model gives one flat vector, and this is each role's width in it, in order.
        By default it gives the environment's own actions.
    """

    inputs: Any
    actions: Mapping[str, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", _with_tuples(self.inputs))
        found = list(paths(self.inputs))
        if not found:
            raise ValueError("a spec needs at least one input, but has none")
        for path, leaf in found:
            place = "".join(f"[{key!r}]" for key in path)
            checked(leaf, f"inputs{place}", _INPUT)
        if self.actions is not None:
            checked(self.actions, "actions", Instance(Mapping, wanted="a dict of widths by role"))
            widths = {role: checked(width, f"actions[{role!r}]", Integer(1)) for role, width in self.actions.items()}
            object.__setattr__(self, "actions", widths)


@dataclass(frozen=True)
class Tags:
    """Where an environment keeps each role: a kernel's ``tags`` attribute, or a Gymnasium ``metadata["tags"]``.

    A place is a key, an index, a slice, or a tuple of them to follow in turn; ``()`` is the whole.
    Even without tags, each key of a ``Dict`` space and each field that a kernel observes is a role.
    """

    observation: Mapping[str, Any] = field(default_factory=dict)
    action: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in "observation", "action":
            checked(getattr(self, name), f"the tags' {name}", Instance(Mapping, wanted="a dict of places by role"))
