"""SplitMix64 (Steele, Lea and Flood, 2014) on arrays. ``engine/operant_random.h`` has the same in C."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def mix64(z: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The generator's output function, a bijection in which every bit affects every other."""
    return mix64_in_place(z.copy())


def mix64_in_place(z: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """As ``mix64``, but it overwrites and returns ``z``, which saves most of the temporary arrays."""
    z ^= z >> np.uint64(30)
    z *= np.uint64(0xBF58476D1CE4E5B9)
    z ^= z >> np.uint64(27)
    z *= np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return z


def splitmix(seeds: NDArray[np.uint64], index: ArrayLike) -> NDArray[np.uint64]:
    """Output number ``index``, from 0, of the generator with each seed. The two broadcast."""
    counts = np.array(index, np.uint64, ndmin=1) + np.uint64(1)  # NumPy warns when a scalar wraps, but not an array
    return mix64_in_place(seeds + counts * GOLDEN_GAMMA)


def action_streams(seeds: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The two words, as two rows, of the stream from which a policy draws in the world with each seed."""
    return splitmix(seeds, [[2], [3]])


def unit_floats(bits: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Uniform numbers in [0, 1), from random bits."""
    return (bits >> np.uint64(11)) * 2.0**-53
