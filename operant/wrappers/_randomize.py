"""``Randomize``."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.validation import Real, check_elements, first, must_be, real_array, unknown
from operant.engine import ArgumentError, ConfigError, Kernel
from operant.engine.internal import WRAPPER_STATE, EnvLike, Field, has_hook, layout_of
from operant.wrappers._draws import ParameterDraws
from operant.wrappers._wrapper import Wrapper

_MAX_ALL_CORNERS = 6  # with more ranges, `check_params` is shown only some combinations of their ends
_MAX_INTEGER = 2**53 - 1  # draws are made in float64


@dataclass(frozen=True, eq=False)
class LogUniform:
    """A range for ``operant.wrappers.Randomize`` that is sampled uniformly in the logarithm.

    Parameters
    ----------
    low, high : float or array
        The ends of the range, which must be above zero.
    """

    low: ArrayLike
    high: ArrayLike


def _range_name(parameter: str) -> str:
    return f"{parameter}_range"


def _ends(given: object, name: str) -> NDArray[np.float64]:
    """A range as an array whose first axis has its low and its high end."""
    pair = (given.low, given.high) if isinstance(given, LogUniform) else given
    if isinstance(pair, np.ndarray):
        pair = pair.tolist()
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ConfigError(must_be(f"the range of {name}", "a pair (low, high) or a LogUniform", given))
    low, high = (real_array(end, f"the range of {name}", ConfigError) for end in pair)
    if low.shape != high.shape and low.shape and high.shape:
        raise ConfigError(f"the ends of {name}'s range must have one shape, but have {low.shape} and {high.shape}")
    ends = np.array(np.broadcast_arrays(low, high), np.float64)
    Real(positive=isinstance(given, LogUniform)).check_array(ends, _range_name(name), ConfigError)
    if (ends[0] > ends[1]).any():
        raise ConfigError(must_be(f"the range of {name}", "a low end and then a high end", given))
    ends.flags.writeable = False
    return ends


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Randomize(Wrapper):
    """Draw new values for parameters before each episode, for domain randomization.

    Each world draws its own values before its reset, so the kernel's ``derive`` and ``reset`` see them. The draws
    follow from the world's seed, and do not disturb the environment's own random stream.

    Each range becomes a parameter itself, whose name ends in ``_range``. So ``operant.make`` and ``set_params`` take
    ``gravity_range=(8, 12)``, for all worlds or with a pair for each, and it applies from each world's next episode.
    That is how to build a curriculum. Give a plain pair also for a ``LogUniform``, which stays logarithmic.

    Parameters
    ----------
    env : str, Kernel class or description
        The environment to wrap, which may be another wrapper.
    **ranges : (low, high) or LogUniform
        A range for each parameter to draw, by its name. A pair is sampled uniformly, and for an integer or bool
        parameter it includes both ends. Each component of an array parameter is drawn on its own, and each end of its
        range is one number or an array of its shape.

    Notes
    -----
    - Spaces and bounds are fixed when the batch is made. So if a kernel computes a bound from a drawn parameter, that
      bound must cover the parameter's whole range.
    - A range is refused if an end is outside the parameter's bounds, or if the kernel's ``check_params`` refuses some
      combination of the ends. With more than six ranges, it is shown only all low ends, all high ends, and the
      combinations that differ from those in one parameter.
    - ``operant.make`` refuses a value for a parameter that is drawn. A value from ``set_params`` lasts until the
      world's next reset.

    Examples
    --------
    >>> import operant
    >>> from operant.wrappers import LogUniform, Randomize
    >>> varied = Randomize("CartPole-v1", gravity=(5, 15), pole_mass=LogUniform(0.01, 1))
    >>> envs = operant.make(varied, 256, seed=0)
    >>> envs.set_params(gravity_range=(15, 20))
    >>> obs, info = envs.reset()
    >>> min(envs.get_attr("gravity")) >= 15
    True
    """

    _ranges: Mapping[str, NDArray[np.float64]]
    _logarithmic: tuple[str, ...]

    def __init__(self, env: EnvLike, /, **ranges: Sequence[ArrayLike] | LogUniform) -> None:
        super().__init__(env)
        if not ranges:
            raise ConfigError("Randomize needs the range of some parameter, such as gravity=(5, 15), but has none")
        names = sorted(ranges)  # so that the order of the arguments changes no draw
        object.__setattr__(self, "_ranges", {name: _ends(ranges[name], name) for name in names})
        object.__setattr__(self, "_logarithmic", tuple(name for name in names if isinstance(ranges[name], LogUniform)))

    def _rules(self) -> object:
        return list(self._ranges), self._logarithmic

    def _shown_settings(self) -> list[str]:
        return [
            f"{name}={'LogUniform' if name in self._logarithmic else ''}{tuple(ends.tolist())}"
            for name, ends in self._ranges.items()
        ]

    def _own_parameters(self) -> Sequence[str]:
        return [_range_name(name) for name in self._ranges]

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        for name in self._ranges:
            if name in params:
                raise ConfigError(f"{name} is drawn at each reset, so it takes no value. Give {_range_name(name)}.")
        return super().build_kernel(num_worlds, **params)

    def _wrap(self, kernel: Kernel, params: dict[str, Any]) -> None:
        layout = layout_of(kernel)
        wrapping, draws = layout.wrapping, []
        known = [field.name for field in layout.of_kind("parameter") if field.name not in wrapping.parameters]
        for name, ends in self._ranges.items():
            if name not in known:
                raise ConfigError(_not_a_parameter(layout.name, name, known))
            if name in wrapping.drawn:
                raise ConfigError(f"{name} can have one range, but an inner Randomize has given it another")
            field, logarithmic = layout.fields[name], name in self._logarithmic
            if ends.shape[1:] not in ((), field.shape):
                raise ConfigError(
                    f"the ends of {name}'s range must have shape {field.shape}, but have {ends.shape[1:]}"
                )
            given = params.get(_range_name(name), np.stack([np.broadcast_to(end, field.shape) for end in ends]))
            details = {"value": given, "positive": logarithmic, "world_major": True}
            limits = layout.declare("parameter", _range_name(name), np.float64, (2, *field.shape), **details)
            draws.append((field, limits, logarithmic))
            wrapping.drawn.add(name)
            wrapping.parameters.add(limits.name)
        try:
            _check_ranges(kernel, {field.name: field.view for field in layout.of_kind("parameter")})
        except ArgumentError as error:
            raise ConfigError(*error.args) from None
        wrapping.check_parameters = partial(_check_ranges, kernel)
        depth = len(wrapping.rules)
        streams = layout.add_wrapper_field(WRAPPER_STATE, f"_stream{depth}", np.dtype(np.ulonglong), (2,))
        wrapping.builders.append(partial(ParameterDraws, draws, streams, depth, wrapping.repeats))


def _not_a_parameter(kernel: str, name: str, known: Sequence[str]) -> str:
    if known:
        problem = unknown(f"{kernel} parameter", name, known)
    else:
        problem = f"Randomize cannot draw {name!r:.200}, because {kernel} has nothing that can differ between worlds."
    return (
        f"{problem} Only what the kernel declares with self.parameter can be drawn. "
        "Its other arguments have one value for the whole batch."
    )


def _check_ranges(kernel: Kernel, values: Mapping[str, NDArray[Any]]) -> None:
    """Refuse ranges from which a draw could be refused. ``values`` has every parameter, by world."""
    layout = layout_of(kernel)
    drawn = sorted(layout.wrapping.drawn)
    ends = {name: _checked_ends(layout.fields[name], values[_range_name(name)]) for name in drawn}
    if not has_hook(kernel, "check_params"):
        return
    own = {name: np.array(value) for name, value in values.items() if name not in layout.wrapping.parameters}
    for corner in _corners(len(ends)):
        sides = dict(zip(drawn, corner, strict=True))
        try:
            kernel.check_params(**own | {name: ends[name][side] for name, side in sides.items()})
        except ValueError as error:
            where = ", ".join(f"{name} {('low', 'high')[side]}" for name, side in sides.items())
            raise ArgumentError(
                f"the environment must accept every combination of the ranges' ends, but with {where}: {error}"
            ) from error


def _checked_ends(field: Field, ranges: NDArray[np.float64]) -> list[NDArray[Any]]:
    """The two ends, as the parameter would hold them."""
    name, low, high = _range_name(field.name), ranges[:, 0], ranges[:, 1]
    if (low > high).any():
        place = first(low > high)
        raise ArgumentError(f"{name} must be a low end and then a high end, but is ({low[place]}, {high[place]})")
    if field.dtype.kind != "f":
        check_elements(np.abs(ranges) <= _MAX_INTEGER, ranges, name, f"within ±{_MAX_INTEGER:,}", ArgumentError)
    try:
        return [field.checked(low), field.checked(high)]
    except ArgumentError as error:
        raise ArgumentError(
            f"{name} must hold only values that {field.name} can take, but at one end {error}"
        ) from None


def _corners(count: int) -> Iterator[tuple[int, ...]]:
    if count <= _MAX_ALL_CORNERS:
        yield from itertools.product((0, 1), repeat=count)
        return
    for side in 0, 1:
        yield (side,) * count
        for odd in range(count):
            yield tuple(1 - side if k == odd else side for k in range(count))
