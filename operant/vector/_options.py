"""Checks the options of a reset."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.callers import warn
from operant._utils.validation import unknown
from operant.engine import ArgumentError, ResetMask
from operant.engine.arguments import first, world_mask
from operant.engine.internal import Field, Layout


def options_by_world(options: Any, count: int) -> list[dict[str, Any] | None]:
    """Each world's reset options, from one dict for all or a list with one for each."""
    each = options if isinstance(options, list | tuple) else [options] * count
    if len(each) != count or not all(one is None or isinstance(one, Mapping) for one in each):
        raise ArgumentError(f"options must be a dict, None, or a list of {count} of those, but is {options!r:.80}")
    return [one and ({key: value for key, value in one.items() if key != "reset_mask"} or None) for one in each]


def reset_mask(mask: Any, num_envs: int) -> NDArray[np.bool_]:
    """The ``reset_mask`` option, which is as strict as Gymnasium's."""
    if not isinstance(mask, np.ndarray | ResetMask) or np.asarray(mask).dtype != bool:
        found = f"has dtype {mask.dtype}" if isinstance(mask, np.ndarray) else f"is a {type(mask).__name__}"
        raise TypeError(f"options['reset_mask'] must be a boolean array or a ResetMask, but {found}")
    chosen = world_mask(mask, num_envs)
    if not chosen.any():
        raise ArgumentError(
            "options['reset_mask'] must choose some world, but is all false. If a mask may be empty, use reset_envs."
        )
    return chosen


def _warn_of_unknown(layout: Layout, names: Iterable[object], batched: bool) -> None:
    known = [field.name for field in layout.of_kind("option")]
    for name in names:
        if name not in known and not (batched and name == "reset_mask"):
            warn(f"{layout.name} ignores an {unknown('reset option', name, known)}")


def checked_options(
    layout: Layout, options: Any, chosen: NDArray[np.bool_] | None, batched: bool
) -> list[tuple[Field, NDArray[Any]]]:
    """The values of the options that the kernel knows. Others get a warning, as PettingZoo's test forbids an error."""
    fields = layout.of_kind("option")
    if batched and isinstance(options, list | tuple):
        each = [one or {} for one in options_by_world(options, layout.num_worlds)]
        _warn_of_unknown(layout, {name: None for one in each for name in one}, batched)
        options = {
            field.name: [one.get(field.name, default) for one, default in zip(each, field.view, strict=True)]
            for field in fields
            if any(field.name in one for one in each)
        }
    if not isinstance(options, Mapping):
        raise ArgumentError(f"options must be a dict or None, but is {options!r:.80}")
    _warn_of_unknown(layout, options, batched)
    given = [(f, f.merged(f.checked(options[f.name], chosen), chosen)) for f in fields if f.name in options]
    values = {field.name: field.view for field in fields} | {field.name: value for field, value in given}
    for field in fields:
        if field.not_below and (swapped := values[field.name] < values[field.not_below]).any():
            place = first(swapped)
            raise ArgumentError(
                f"the option {field.not_below} must not exceed {field.name}, but they are "
                f"{values[field.not_below][place]!s} and {values[field.name][place]!s} for world {place[0]}"
            )
    return given
