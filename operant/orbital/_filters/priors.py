"""A particle filter's first clouds. Each initializer is called as ``initializer(state, side, seed)``."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.machine import usable_memory
from operant.engine import ArgumentError, ConfigError, TooLargeError
from operant.engine.errors import refuse_too_large
from operant.orbital._api.env import batch_of_call
from operant.orbital._filters.inputs import packed, true_states
from operant.orbital._filters.particles import Draw, ParticleFilterBelief, as_particles, cloud_keys
from operant.orbital._physics import clouds
from operant.orbital._scenario.checks import Array, Checked, batch_shape, number, require
from operant.orbital._scenario.frames import StateLayout
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import EnvState, Side

MAX_PARTICLES = 2**24  # in one cloud


def _particle_count() -> Any:
    return number(low=1, high=MAX_PARTICLES, integer=True)


@dataclass(frozen=True)
class _Prior(Checked):
    layout: StateLayout

    def __post_init__(self) -> None:
        require(self.layout, (StateLayout,), self._name("layout"))
        super().__post_init__()

    def _spread(self) -> tuple[int, float, Any]:
        """The number of particles, and their standard deviations about the own side's truth and the opponents'."""
        raise NotImplementedError

    def _place_opponents(self, particles: Array, keys: Array) -> None:
        """A chance to redraw the opponents' clouds, [world, observer, opponent, component, particle], in place."""

    @built_in
    @refuse_too_large("the particles")
    def __call__(self, state: EnvState, side: Side, seed: Any = None) -> ParticleFilterBelief:
        truth, (count, own_sigma, other_sigma) = true_states(self.layout, state, side), self._spread()
        observers, objects, d = truth.shape[-3:]
        pairs = *batch_shape(batch_of_call(seed, state)), observers, objects
        if (needed := 8 * math.prod(pairs) * count * (d + 1)) > usable_memory():
            raise TooLargeError(
                f"{math.prod(pairs):,} clouds of {count:,} particles need {needed / 2**30:,.1f} GiB, "
                f"but this process may use {usable_memory() / 2**30:,.1f} GiB. Use fewer particles or seeds."
            )
        sigmas, keys = np.full((*pairs, d), own_sigma), cloud_keys(seed, pairs, Draw.START)[0]
        sigmas[..., observers:, :] = other_sigma
        particles = np.empty((len(keys), d, count))
        clouds.scatter(particles, packed(np.broadcast_to(truth, sigmas.shape), d), sigmas.reshape(-1, d), keys)
        self._place_opponents(
            particles.reshape(-1, observers, objects, d, count)[:, :, observers:],
            keys.reshape(-1, observers, objects)[:, :, observers:],
        )
        log_count = clouds.log_of(count)
        measures = np.full(pairs, float(count)), np.full(pairs, log_count), np.zeros(pairs, bool)
        return ParticleFilterBelief(as_particles(particles, pairs), np.full((*pairs, count), -log_count), *measures)


@dataclass(frozen=True)
class ParticleFilterFromTruthInitializer(_Prior):
    """Start every cloud of a particle filter at the true state. It is called as ``initializer(state, side, seed)``.

    Parameters
    ----------
    layout : StateLayout
        The scenario's ``env.layout``.
    n_particles : int
        The number of particles in each cloud, up to 2²⁴.
    jitter_scale : float
        The standard deviation of the Gaussian noise on each component.
    """

    n_particles: int = _particle_count()
    jitter_scale: float = number(1e-3, low=0)

    def _spread(self) -> tuple[int, float, Any]:
        return self.n_particles, self.jitter_scale, self.jitter_scale


@dataclass(frozen=True)
class ParticleFilterTrackedInitializer(_Prior):
    """Start a particle filter with a rough track of each opponent: a Gaussian cloud about its true state.

    Parameters
    ----------
    layout, n_particles
        As for ``ParticleFilterFromTruthInitializer``.
    sigma_pos_m : float
        The standard deviation of each coordinate of an opponent's position.
    sigma_vel_mps : float
        That of each component of its velocity.
    truth_jitter_scale : float
        The observer's own side starts at the truth, with noise of this standard deviation on each component.
    """

    n_particles: int = _particle_count()
    sigma_pos_m: float = number(low=0)
    sigma_vel_mps: float = number(low=0)
    truth_jitter_scale: float = number(1e-3, low=0)

    def _spread(self) -> tuple[int, float, Any]:
        sigmas = np.repeat([self.sigma_pos_m, self.sigma_vel_mps], self.layout.dynamics_state_dim // 2)
        return self.n_particles, self.truth_jitter_scale, sigmas


@dataclass(frozen=True)
class ParticleFilterRingInitializer(_Prior):
    """Start a particle filter that knows each opponent's coasting ellipse, but not where on it the opponent is.

    The particles are spread over all phases of a closed ellipse in the orbital plane, as in ``RelativeEllipse``.

    Parameters
    ----------
    layout : StateLayout
        The scenario's ``env.layout``.
    ring_radius_m : float or sequence
        The radial size of the ellipse, or one for each opponent.
    mean_motion_rad_s : float
        That of the reference orbit, such as ``env.mean_motion``.
    n_particles : int
        The number of particles in each cloud, up to 2²⁴.
    truth_jitter_scale : float
        The observer's own side starts at the truth, with noise of this standard deviation on each component.
    along_track_offset_m : float or sequence
        How far the centre of the ellipse is ahead of the lady, or one value for each opponent.
    """

    ring_radius_m: float | tuple[float, ...] = number(low=0, per_vehicle=True)
    mean_motion_rad_s: float = number(positive=True)
    n_particles: int = _particle_count()
    truth_jitter_scale: float = number(1e-3, low=0)
    along_track_offset_m: float | tuple[float, ...] = number(0.0, per_vehicle=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_lengths({self.layout.n_guards, self.layout.n_bandits}, ConfigError)

    def _check_lengths(self, opponents: set[int], error: type[Exception]) -> None:
        for name in "ring_radius_m", "along_track_offset_m":
            if isinstance(values := getattr(self, name), tuple) and len(values) not in opponents:
                raise error(
                    f"{self._name(name)} must be one number, or one for each of the "
                    f"{' or '.join(map(str, sorted(opponents)))} opponents, but has {len(values)}"
                )

    def _spread(self) -> tuple[int, float, Any]:
        return self.n_particles, self.truth_jitter_scale, 0.0

    def _place_opponents(self, particles: Array, keys: Array) -> None:
        self._check_lengths({keys.shape[-1]}, ArgumentError)
        radii, offsets = (np.full(keys.shape, each).ravel() for each in (self.ring_radius_m, self.along_track_offset_m))
        rings = np.empty((keys.size, *particles.shape[-2:]))
        clouds.ring(rings, radii, offsets, self.mean_motion_rad_s, keys.ravel())
        particles[...] = rings.reshape(particles.shape)
