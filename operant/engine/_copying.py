"""The checks before ``copy_worlds``: that two batches are of one environment, and that the indices fit them."""

from __future__ import annotations

from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.validation import check_elements
from operant.engine._runtime.copier import Copier
from operant.engine._runtime.scheduler import Scheduler
from operant.engine._state.identity import Identity
from operant.engine.arguments import Seeds, is_integer, real_array, seed_bits, world_indices, world_seeds
from operant.engine.errors import ArgumentError


def copier_between(source: Scheduler, theirs: Identity, target: Scheduler, ours: Identity) -> Copier:
    """Return a copier, or refuse a source whose worlds would behave differently in the target."""
    if not ours.is_environment(theirs.environment, theirs.code):
        raise ArgumentError(f"source must have worlds of {ours.environment}, but has worlds of {theirs.environment}")
    their_forms, our_forms = _forms(source), _forms(target)
    differing = ours.differing_rules(theirs.rules)
    if (source.limit, source.layout.step_limit[0]) != (target.limit, target.layout.step_limit[0]):
        differing.append(f"max_episode_steps ({source.limit or -1} there, and {target.limit or -1} here)")
    if list(their_forms.items()) != list(our_forms.items()):
        unlike = [key for key in our_forms | their_forms if our_forms.get(key) != their_forms.get(key)]
        differing += [*_differing_settings(theirs, ours), *(unlike or ["the order of its fields"])]
    elif not any(_has_other_values(field.view, source.layout.fields[field.name].view) for field in ours.computed):
        differing += _differing_settings(theirs, ours)
    if theirs.tables != ours.tables:
        differing.append("its tables")
    if differing:
        raise ArgumentError(
            f"source must be {ours.environment} under the same rules, but it differs from this batch in "
            f"{', '.join(differing):.200}"
        )
    return Copier(source, target)


def _forms(scheduler: Scheduler) -> dict[str, object]:
    """How each part of a world lies in memory, and which values compiled code expects in it."""
    forms: dict[str, object] = {
        entry.key: (entry.rows.dtype, entry.rows.shape[1:]) for entry in scheduler.table.entries
    }
    fields = {entry.key: entry.field for entry in scheduler.table.entries if entry.field}
    fields |= {f"field/{field.name}": field for field in scheduler.layout.of_kind("derived")}
    for key, field in fields.items():
        bounds = [np.asarray(bound).tolist() for bound in (field.low, field.high) if field.dtype.kind != "f"]
        forms[key] = field.kind, field.dtype, field.shape, field.world_major, bounds
    return forms


def _differing_settings(theirs: Identity, ours: Identity) -> list[str]:
    return [name for name, digest in ours.settings.items() if theirs.settings.get(name, digest) != digest]


def _has_other_values(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    return bool((ours != ours[0]).any() or (theirs != ours[0]).any())


def checked_worlds(
    src: ArrayLike | EllipsisType, dst: ArrayLike | None, seed: Seeds, sources: int, targets: int
) -> tuple[int | NDArray[np.intp], NDArray[np.intp] | None, int | NDArray[np.uint64] | None]:
    """The arguments as a ``Copier`` takes them. ``sources`` and ``targets`` are the sizes of the two batches."""
    places = None if dst is None else world_indices(dst, targets, "dst")
    count = targets if places is None else len(places)
    seeds: int | NDArray[np.uint64] | None = None
    if is_integer(seed):
        seeds = seed_bits(seed)
    elif seed is not None:
        seeds = np.ascontiguousarray(world_seeds(seed, count)[0])
    if type(src) is int and 0 <= src < sources:
        return src, places, seeds
    if isinstance(src, EllipsisType):
        if places is None and sources != targets:
            raise ArgumentError(f"copy_worlds needs src, since the source has {sources} worlds and this has {targets}")
        src = np.arange(targets) if places is None else places
    origins = real_array(src, "src")
    if origins.shape not in ((), (count,)) or (origins.size and origins.dtype.kind not in "iu"):
        raise ArgumentError(
            f"src must be one integer, or one for each of the {count} worlds in dst, "
            f"but is {origins.dtype} with shape {origins.shape}"
        )
    origins = origins.astype(np.uint64 if origins.dtype == np.uint64 else np.intp)  # which no other thread can change
    if origins.size and not 0 <= origins.min() <= origins.max() < sources:
        wanted = f"one of the source's worlds, 0 to {sources - 1}"
        check_elements((origins >= 0) & (origins < sources), origins, "src", wanted, ArgumentError)
    return origins.astype(np.intp, copy=False) if origins.ndim else int(origins), places, seeds
