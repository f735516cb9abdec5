"""Helpers for the lattice tests, and a slow model of the spaces that shares nothing with the product."""

import functools
import itertools

import numpy as np

from operant import BatchedEngine, ObsSpec, WorldConfig
from operant.lattice import (
    Fcc12,
    Field,
    Hex2D,
    IdentityCopy,
    Lattice,
    Line1D,
    ProductSpace,
    Ring1D,
    Square4,
    Square8,
)

EDGES = "Absorb", "Clamp", "Wrap"
SPACES = [
    *(Line1D(n, edge) for n in (1, 2, 37) for edge in EDGES),
    *(Ring1D(n) for n in (1, 2, 100)),
    *(
        kind(rows, cols, edge)
        for kind in (Square4, Square8)
        for rows, cols in [(1, 1), (1, 5), (2, 2), (5, 1), (3, 2), (7, 19)]
        for edge in EDGES
    ),
    Square4(5, 83, "Wrap"),
    Square8(4, 67, "Wrap"),
    Square8(4, 70, "Clamp"),
    *(Hex2D(*sizes) for sizes in [(1, 1), (1, 4), (2, 2), (4, 1), (6, 17)]),
    *(Fcc12(*sizes) for sizes in [(1, 1, 1), (1, 1, 5), (2, 1, 5), (2, 2, 2), (3, 3, 3), (5, 4, 3), (4, 5, 6)]),
    Fcc12(3, 4, 2, "Clamp"),
    *(Fcc12(*sizes, "Wrap") for sizes in [(2, 2, 2), (6, 4, 8)]),
    ProductSpace([Square4(3, 4)]),
    ProductSpace([Hex2D(3, 4), Line1D(3)]),
    ProductSpace([Ring1D(2), Line1D(1, "Clamp"), Square8(3, 2, "Wrap")]),
    ProductSpace([Line1D(3, "Clamp"), Fcc12(3, 2, 3), Ring1D(3)]),
    ProductSpace([ProductSpace([Ring1D(5), Hex2D(2, 2)]), Fcc12(2, 4, 2, "Wrap")]),
]

_CROSS = [(-1, 0), (1, 0), (0, -1), (0, 1)]
_OFFSETS = {
    Line1D: [(-1,), (1,)],
    Ring1D: [(-1,), (1,)],
    Square4: _CROSS,
    Square8: [*_CROSS, (-1, -1), (-1, 1), (1, -1), (1, 1)],
    Hex2D: [(1, 0), (1, -1), (0, -1), (-1, 0), (-1, 1), (0, 1)],
    Fcc12: [(x, y, 0) for y in (1, -1) for x in (1, -1)]
    + [(x, 0, z) for z in (1, -1) for x in (1, -1)]
    + [(0, y, z) for z in (1, -1) for y in (1, -1)],
}


def _parts(space):
    if isinstance(space, ProductSpace):
        return [inner for part in space.components for inner in _parts(part)]
    return [space]


def _axes(part):
    """Each coordinate's size and edge rule."""
    if isinstance(part, Hex2D):
        return [(part.cols, "Absorb"), (part.rows, "Absorb")]
    if isinstance(part, Fcc12):
        return [(size, part.edge.replace("Clamp", "Absorb")) for size in (part.w, part.h, part.d)]
    sizes = [part.length] if hasattr(part, "length") else [part.rows, part.cols]
    return [(size, getattr(part, "edge", "Wrap")) for size in sizes]


def _cells(part):
    box = list(itertools.product(*(range(size) for size, _ in _axes(part))))
    if isinstance(part, Hex2D | Fcc12):
        box.sort(key=lambda cell: cell[::-1])
    return [cell for cell in box if not isinstance(part, Fcc12) or sum(cell) % 2 == 0]


@functools.cache
class Model:
    """``links[i]`` lists cell i's neighbours, each as its rank and the step along each coordinate."""

    def __init__(self, space):
        self.parts = _parts(space)
        self.axes = [axis for part in self.parts for axis in _axes(part)]
        self.cells = [sum(pieces, ()) for pieces in itertools.product(*map(_cells, self.parts))]
        self.rank = {cell: k for k, cell in enumerate(self.cells)}
        offsets, before = [], 0
        for part in self.parts:
            offsets += [((0,) * before + own + (0,) * len(self.axes))[: len(self.axes)] for own in _OFFSETS[type(part)]]
            before += len(_axes(part))
        self.links = [[link for offset in offsets if (link := self._link(cell, offset))] for cell in self.cells]
        self.neighbours = [[j for j, _ in links] for links in self.links]

    def _link(self, cell, offset):
        target, steps = [], []
        for x, step, (size, edge) in zip(cell, offset, self.axes, strict=True):
            target.append(
                {"Absorb": x + step, "Clamp": min(max(x + step, 0), size - 1), "Wrap": (x + step) % size}[edge]
            )
            steps.append(step if edge == "Wrap" else target[-1] - x)
        return (self.rank[tuple(target)], steps) if tuple(target) in self.rank else None

    def within(self, rank, hops):
        reached = {rank}
        for _ in range(hops):
            reached |= {j for i in reached for j in self.neighbours[i]}
        return sorted(reached)

    def length(self, delta):
        total, rest = 0, list(delta)
        for part in self.parts:
            own, rest = rest[: len(_axes(part))], rest[len(_axes(part)) :]
            largest, summed = max(map(abs, own)), sum(map(abs, own))
            special = {Square8: largest, Hex2D: max(largest, abs(sum(own))), Fcc12: max(largest, summed / 2)}
            total += special.get(type(part), summed)
        return total

    def distance(self, a, b):
        gaps = zip(np.subtract(b, a).tolist(), self.axes, strict=True)
        return self.length([min(abs(d), size - abs(d)) if edge == "Wrap" else d for d, (size, edge) in gaps])


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def engine_of(lattice, worlds=1, spec=None, **settings):
    return BatchedEngine([WorldConfig(lattice, seed=i) for i in range(worlds)], spec and ObsSpec(spec), **settings)


def stepped(lattice, ticks=1, worlds=1, **settings):
    engine = engine_of(lattice, worlds, **settings)
    for _ in range(ticks):
        engine.step_all(None)
    return engine


def still(space, values, components=1):
    """A lattice whose field ``u`` keeps these values."""
    return Lattice(space, [Field("u", components=components, initial=values)], [IdentityCopy("u")])


def observed(engine, centres=None):
    """Values and mask, with axes world, centre and slot."""
    shape = engine.num_worlds, 1 if centres is None else np.shape(centres)[1], engine.obs_output_len
    output, mask = np.full(shape, 77, np.float32), np.full(shape, 77, np.uint8)
    engine.observe_all(output, mask, centres=centres)
    return output, mask


def diffused(model, u, rate, decay, walls, emitted):
    """One tick of diffusion in float64, as flows between the cells that are not walls."""
    u = u.astype(float)
    flows = [sum(u[j] - u[i] for j in near if not walls[j]) for i, near in enumerate(model.neighbours)]
    return np.where(walls, 0, (u + rate * np.array(flows)) * np.exp(-decay) + emitted)
