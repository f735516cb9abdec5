"""Chooses the diffusion that runs in several worlds at once, after the rest of their ticks.

``group_diffusion.pxd`` has the loop.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant.lattice._propagators.pointwise import IdentityCopy
from operant.lattice._propagators.spatial import ScalarDiffusion
from operant.lattice._runtime.wiring import wire
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator
from operant.lattice.spaces import Space

WIDEST_GROUP = 16  # worlds, on any instruction set
MAX_CELLS = 512  # a group's field stays in the first-level cache,
MAX_WORLD_BYTES = 16384  # and all its fields in the second


def world_bytes(space: Space, fields: Sequence[Field]) -> int:
    return 4 * space.cell_count * sum(field.components for field in fields)


def grouped_stages(space: Space, fields: Sequence[Field], stages: Sequence[Propagator]) -> dict[int, int]:
    """The places of the propagators that can wait for a group, each with its field.

    They diffuse a field onto itself and use no other, and no later propagator reads the result.
    """
    if not WIDEST_GROUP <= space.cell_count <= MAX_CELLS or world_bytes(space, fields) > MAX_WORLD_BYTES:
        return {}
    if any(stage.calls_python for stage in stages):
        return {}
    wirings = wire(fields, stages)
    return {
        k: wiring.writes[0]
        for k, wiring in enumerate(wirings)
        if isinstance(stages[k], ScalarDiffusion)
        and len(wiring.writes) == 1
        and wiring.reads_previous == wiring.writes
        and not any(wiring.writes[0] in later.reads for later in wirings[k + 1 :])
    }


def idle_stages(stages: Sequence[Propagator]) -> list[int]:
    """The places of the propagators that have nothing to do, and which a group therefore skips."""
    return [k for k, stage in enumerate(stages) if isinstance(stage, IdentityCopy)]


def neighbour_table(space: Space) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Each cell's neighbours in order, as [neighbour, cell], and their number. ``cell_count`` fills a short list."""
    columns = space.columns()
    targets = np.array([space.moved(offset, columns) for offset in space.offsets], np.intp)
    counts = (targets >= 0).sum(axis=0)
    listed = np.take_along_axis(targets, np.argsort(targets < 0, axis=0, kind="stable"), axis=0)[: counts.max()]
    return np.where(listed < 0, space.cell_count, listed), counts.astype(np.float32)
