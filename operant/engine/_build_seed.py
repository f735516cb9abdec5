"""Lets a kernel's constructor draw from the seed of the batch that it is built for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from operant.engine.arguments import Seeds, world_seeds

_SEED: ContextVar[Seeds] = ContextVar("seed", default=None)


@contextlib.contextmanager
def building_with(seed: Seeds) -> Iterator[None]:
    """Without a seed of its own, a build keeps that of any build around it."""
    token = _SEED.set(_SEED.get() if seed is None else seed)
    try:
        yield
    finally:
        _SEED.reset(token)


def build_rng() -> np.random.Generator:
    """Return a generator for what a kernel's ``__init__`` draws once for the whole batch, such as a map.

    It follows from the first world's seed if the batch is made with one, and from fresh entropy otherwise. Give what
    you drew to ``Kernel.pin_arguments``, so that copies of the batch have it too.
    """
    seed = _SEED.get()
    count = len(np.atleast_1d(np.array(seed, object)))
    return np.random.default_rng(world_seeds(seed, count)[0][:1])
