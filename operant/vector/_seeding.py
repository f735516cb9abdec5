"""Ties Gymnasium's ``np_random`` and ``np_random_seed`` to the worlds' own random streams."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant._utils.validation import must_be
from operant.engine.arguments import Seed, Seeds, is_integer, seed_bits, world_seeds
from operant.engine.internal import read_streams, streams_from, write_streams
from operant.vector._backend import EngineBackend

Generator: TypeAlias = np.random.Generator | np.random.RandomState
# Lists with a row for each world: its streams by name or, before the first reset, the "seeds" that it will take.
Randomness: TypeAlias = dict[str, list[Any]]

_KEY = "operant"  # in a bit generator's state


def draw_seeds(generator: Generator, count: int) -> NDArray[np.uint64]:
    return np.frombuffer(generator.bytes(8 * count), "<u8").astype(np.uint64)


def check_generator(value: object) -> None:
    if not isinstance(value, np.random.Generator | np.random.RandomState):
        raise TypeError(must_be("np_random", "a NumPy Generator", value))


@picklable
class WorldBits(np.random.PCG64):
    """Draws as Gymnasium's generator does, and never disturbs a world. Its ``state`` includes the worlds' streams,
    so saving and restoring it, or a copy of the generator, repeats what the environment draws.
    """

    env: weakref.ref[Seeded] | None = None
    saved: Randomness | None = None  # of a copy, which has no environment

    def owner(self) -> Seeded | None:
        return None if self.env is None else self.env()

    @property
    def state(self) -> Any:
        env, own = self.owner(), np.random.PCG64.state.__get__(self)
        return own | {"bit_generator": "PCG64", _KEY: self.saved if env is None else env._randomness()}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        np.random.PCG64().state = state  # type: ignore[assignment]  # NumPy refuses a wrong one
        env = self.owner()
        if env is None:
            self.saved = state.get(_KEY)
        elif not env._restore_randomness(state.get(_KEY)):
            bits = np.random.PCG64()
            bits.state = state  # type: ignore[assignment]
            env._reseed(np.random.Generator(bits))
        np.random.PCG64.state.__set__(self, {**state, "bit_generator": type(self).__name__})  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        return new_bits, ("PCG64", self.seed_seq), self.state

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.state = state


@picklable
def new_bits(name: str, seed: Any = None) -> WorldBits:
    """NumPy 1 unpickles a generator by calling this with a name alone."""
    return WorldBits(seed)


class Seeded:
    """The ``np_random`` of a native environment.

    One that is assigned seeds the worlds at once, and again at each reset without a seed, until one has a seed.
    """

    _np_random_seed: int | None = None  # the last that was given as one integer, or -1 for an assigned generator
    _next_seeds: list[int] | None = None  # from a generator that was saved before the first reset

    def _running(self) -> EngineBackend:
        raise NotImplementedError

    @property
    def np_random_seed(self) -> Any:
        """The seed with which ``reset`` repeats the last seeded reset, or else the first, or -1 if that is unknown."""
        seeds = None if self._np_random_seed == -1 else self._running().known_seeds()
        if seeds is None:
            return -1 if self._np_random_seed is None else self._np_random_seed
        root = int(seeds[0])
        return root if np.array_equal(world_seeds(root, len(seeds))[0], seeds) else tuple(seeds.tolist())

    @property
    def _np_random(self) -> Any:
        generator: Any = vars(self).get("_np_random")
        if self._np_random_seed == -1:
            return generator
        if generator is None:
            seeds = self._running().known_seeds() if self._np_random_seed is None else [self._np_random_seed]
            generator = np.random.Generator(WorldBits(None if seeds is None else int(seeds[0])))
        elif not isinstance(generator.bit_generator, WorldBits):  # out of an older pickle
            state, generator = generator.bit_generator.state, np.random.Generator(WorldBits())
            generator.bit_generator.state = state
        generator.bit_generator.env, vars(self)["_np_random"] = weakref.ref(self), generator
        return generator

    @_np_random.setter
    def _np_random(self, generator: Any) -> None:
        if generator is None:
            generator = np.random.default_rng()
        check_generator(generator)
        bits = getattr(generator, "bit_generator", None)
        if isinstance(bits, WorldBits) and bits.owner() is self and generator is vars(self).get("_np_random"):
            return
        if isinstance(bits, WorldBits) and bits.owner() is None and self._restore_randomness(bits.saved):
            bits.env = weakref.ref(self)
            self._np_random_seed = None if self._np_random_seed == -1 else self._np_random_seed
        else:
            self._reseed(copy.deepcopy(generator))
            self._np_random_seed = -1
        vars(self)["_np_random"] = generator

    @property
    def np_random(self) -> np.random.Generator:
        """The generator that controls the worlds' random streams. See docs/reference/adapters.md#random-numbers."""
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random = generator

    def _seed_for_reset(self, seed: Seeds) -> Seeds:
        """The seed for a reset of every world."""
        if seed is not None:
            return seed
        if self._next_seeds is not None:
            return self._next_seeds
        generator = vars(self).get("_np_random")
        return int(draw_seeds(generator, 1)[0]) if self._np_random_seed == -1 and generator is not None else None

    def _note_reset(self, seed: Seeds) -> None:
        self._next_seeds = None
        if is_integer(seed) or (seed is not None and self._np_random_seed == -1):
            bits = getattr(vars(self).pop("_np_random", None), "bit_generator", None)
            if isinstance(bits, WorldBits) and bits.owner() is self:  # whoever holds it keeps a generator of their own
                bits.env = None
            self._np_random_seed = seed_bits(seed) if is_integer(seed) else None

    def _randomness(self) -> Randomness:
        backend = self._running()
        if self._next_seeds is not None:
            return {"seeds": list(self._next_seeds)}
        seeds = backend.pending_seeds()
        return read_streams(backend.engine) if seeds is None else {"seeds": seeds.tolist()}

    def _restore_randomness(self, saved: Randomness | None) -> bool:
        """Restore saved streams or seeds, and return whether they fitted these worlds."""
        backend = self._running()
        if not isinstance(saved, Mapping):
            return False
        if len(saved.get("seeds", ())) == backend.layout.num_worlds:
            self._next_seeds = list(saved["seeds"])
            return True
        if not write_streams(backend.engine, saved):
            return False
        backend.first_seeds = self._next_seeds = None
        return True

    def _reseed(self, generator: Generator) -> None:
        """Seed the worlds by drawing from ``generator``. Its first draw is skipped, as the next reset may use that."""
        backend = self._running()
        seeds = draw_seeds(generator, 1 + backend.layout.num_worlds)[1:]
        self._restore_randomness(streams_from(seeds, read_streams(backend.engine)))

    def _world_generators(self) -> list[np.random.Generator]:
        """A copy for each world, as ``get_attr`` gives."""
        saved, seeds, generators = self._randomness(), self._running().known_seeds(), []
        for world in range(self._running().layout.num_worlds):
            bits = WorldBits(None if seeds is None else int(seeds[world]))
            bits.saved = {name: [rows[world]] for name, rows in saved.items()}
            generators.append(np.random.Generator(bits))
        return generators

    def _set_world_generators(self, generators: Sequence[Generator]) -> None:
        """Each world takes the streams that its generator has saved, or else draws a seed from it."""
        for generator in generators:
            check_generator(generator)
        rows = self._randomness()
        for world, generator in enumerate(generators):
            bits = getattr(generator, "bit_generator", None)
            saved = (bits.saved if isinstance(bits, WorldBits) and bits.owner() is None else None) or {}
            if saved.keys() != rows.keys() or any(len(each) != 1 for each in saved.values()):
                seeds = np.array(saved["seeds"][:1], np.uint64) if "seeds" in saved else draw_seeds(generator, 1)
                saved = {"seeds": seeds.tolist()} if "seeds" in rows else streams_from(seeds, rows)
            for name, (row,) in saved.items():
                rows[name][world] = row
        self._restore_randomness(rows)
        if self._np_random_seed == -1:
            del vars(self)["_np_random"]
            self._np_random_seed = None


def reset_single(env: Seeded, seed: Seed, options: object) -> tuple[Any, dict[str, Any]]:
    if seed is None and env._next_seeds is None and env._np_random_seed != -1:  # the usual case, kept short
        return env._running().reset(None, None, options)
    bits = None if seed is None else seed_bits(seed)
    result = env._running().reset(None, env._seed_for_reset(bits), options)
    env._note_reset(bits)
    return result
