"""Says what a model takes and gives, by role, so that one model fits many environments."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from operant._utils.trees import paths, subscripts
from operant._utils.validation import Choice, Instance, Integer, OrNone, check_fields
from operant.evaluation._options import TEXT, checked

__all__ = ["NO_ADAPTER", "AdapterResolutionError", "Concat", "Custom", "Image", "ModelSpec", "State", "Tags", "Text"]


class AdapterResolutionError(ValueError):
    """Raised when a ``ModelSpec`` does not fit the environment, or names an entrypoint that is not trusted."""


class _Raw(enum.Enum):
    """The type of ``NO_ADAPTER``, which is an enumeration so that it survives pickling."""

    NO_ADAPTER = "NO_ADAPTER"

    def __repr__(self) -> str:
        return self.name


NO_ADAPTER = _Raw.NO_ADAPTER
"""The ``spec`` of a model that wants raw observations, even from an environment that has ``Tags``."""


@dataclass(frozen=True)
class _Role:
    role: str

    def __post_init__(self) -> None:
        checked(self.role, "a role", TEXT)


@dataclass(frozen=True)
class State(_Role):
    """An input that holds one part of the observation, flattened to a vector.

    Parameters
    ----------
    role : str
        The name of the part.
    dtype : dtype
        The dtype that the model receives.
    """

    dtype: DTypeLike = np.float32


@dataclass(frozen=True, init=False)
class Concat:
    """An input that holds several parts of the observation, flattened and joined into one vector.

    Parameters
    ----------
    *roles : str
        The names of the parts, in order.
    dtype : dtype
        The dtype that the model receives.
    """

    roles: tuple[str, ...]
    dtype: DTypeLike

    def __init__(self, *roles: str, dtype: DTypeLike = np.float32) -> None:
        if not roles or not all(isinstance(role, str) for role in roles):
            raise TypeError(f"Concat takes one or more roles, as strings, but was given {roles!r:.80}")
        object.__setattr__(self, "roles", roles)
        object.__setattr__(self, "dtype", dtype)


@dataclass(frozen=True)
class Image(_Role):
    """An input that holds a picture from the observation, with shape (height, width, channels).

    Parameters
    ----------
    role : str
        The name of the picture. One with only two axes is given one channel.
    size : (height, width), optional
        Resize it to this, by taking the nearest pixel. Each side may be up to 16,384.
    channels_first : bool
        Give it the shape (channels, height, width).
    normalize : bool
        Convert it to float32, and divide integer pixels by 255.
    """

    role: str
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
    """An input that holds text, such as an instruction. A batch of them is a list.

    It is the ``instruction`` of ``RunOptions`` if there is one, else the environment's own text, else ``fallback``.

    Parameters
    ----------
    role : str
        The name of the text in the observation.
    container : {"string", "list"}
        Whether each row is a string, or a list of one string.
    fallback : str, optional
        The text to use if there is no other.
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
    """An input that your own function computes from the raw observation.

    Parameters
    ----------
    source : function or str
        A function of one observation, or of a batch if it is marked with ``operant.batched``. It may also be an
        entrypoint, which is a string ``"module:callable"``.

    Notes
    -----
    Importing an entrypoint runs its module's code. So unless ``trust_entrypoints`` is set on the model or in
    ``RunOptions``, the run raises ``AdapterResolutionError`` and imports nothing. Code that you do trust is not
    sandboxed.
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
    """The inputs that a model takes and the actions that it gives, so that one model fits many environments.

    Set it as the ``spec`` of an ``operant.Model``. It asks for the parts of an observation by name, and the run finds
    them in each environment. Such a name is called a role. ``operant.evaluation.spec.Tags`` says which roles an
    environment has.

    Parameters
    ----------
    inputs : an input, or nested dicts and tuples of inputs
        Each input is a ``State``, ``Concat``, ``Image``, ``Text`` or ``Custom``. The model receives the same structure,
        filled with values.
    actions : dict, optional
        The width of each action role, in order. The model then returns one flat vector that holds those roles, which
        must cover the whole action. By default it returns the environment's own actions.

    Examples
    --------
    >>> import numpy as np
    >>> import operant
    >>> from operant.evaluation.spec import Concat, Custom, ModelSpec, Text
    >>> class Obedient(operant.Model):
    ...     spec = ModelSpec(
    ...         {"pole": Concat("theta", "omega"), "size": Custom(np.linalg.norm), "order": Text()}
    ...     )
    ...     def predict(self, inputs):
    ...         return int(inputs["pole"].sum() > 0) if inputs["order"] == "balance" else 0
    >>> options = operant.RunOptions(episodes=2, instruction="balance")
    >>> Obedient().run("CartPole-v1", options).mean_reward > 100
    True
    >>> Obedient().run("CartPole-v1", options.with_instruction("give up")).mean_reward < 20
    True
    """

    inputs: Any
    actions: Mapping[str, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", _with_tuples(self.inputs))
        found = list(paths(self.inputs))
        if not found:
            raise ValueError("a spec needs at least one input, but has none")
        for path, leaf in found:
            checked(leaf, f"inputs{subscripts(path)}", _INPUT)
        if self.actions is not None:
            checked(self.actions, "actions", Instance(Mapping, wanted="a dict of widths by role"))
            widths = {role: checked(width, f"actions[{role!r}]", Integer(1)) for role, width in self.actions.items()}
            object.__setattr__(self, "actions", widths)


@dataclass(frozen=True)
class Tags:
    """Names for the parts of an environment's observations and actions, by which a ``ModelSpec`` finds them.

    Even without tags, each field that a kernel observes is a role. So is each leaf of a ``Dict`` or ``Tuple`` space,
    with nested keys joined by ``/``. To name more, set a kernel's ``tags`` attribute or a Python environment's
    ``metadata["tags"]``. With several agents, that may be a dict of ``Tags`` by agent.

    An environment that has tags refuses a model without a spec. Set the model's ``spec`` to
    ``operant.evaluation.spec.NO_ADAPTER`` to ask for raw observations.

    Parameters
    ----------
    observation : dict
        The place of each role in an observation. A place is a key, an index, a slice, or a tuple of these to follow in
        turn. ``()`` means the whole observation.
    action : dict
        The place of each role in an action, in the same form.

    Examples
    --------
    >>> import operant
    >>> from operant.classic.pendulum import Pendulum
    >>> from operant.evaluation.spec import ModelSpec, State, Tags
    >>> class Tagged(Pendulum):
    ...     tags = Tags(observation={"direction": slice(0, 2), "spin": 2}, action={"torque": ()})
    >>> brake = operant.Model(lambda spin: -spin, spec=ModelSpec(State("spin"), actions={"torque": 1}))
    >>> brake.run(Tagged).total_steps
    200
    """

    observation: Mapping[str, Any] = field(default_factory=dict)
    action: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in "observation", "action":
            checked(getattr(self, name), f"the tags' {name}", Instance(Mapping, wanted="a dict of places by role"))
