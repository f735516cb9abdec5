"""The particle filter: its belief, its update and the fusion of a team's clouds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from operant._utils.hashing import splitmix
from operant._utils.validation import check_elements, real_array
from operant.engine import ArgumentError
from operant.engine.errors import refuse_too_large
from operant.orbital._filters.functions import advance, check_dynamics, expected_readings, hcw_mean_motion
from operant.orbital._filters.inputs import (
    Channel,
    Pairs,
    burn_width,
    checked_process_noise,
    filter_name,
    known_burns,
    no_uncertainty,
    packed,
    read_channels,
)
from operant.orbital._filters.negative_info import Hard, NegativeInfo, Off, Soft, scoring_channels, weigh_misses
from operant.orbital._kernels.calling import Seeds, batch_of
from operant.orbital._physics import clouds
from operant.orbital._scenario.checks import FINITE, Array, Checked, number, require, shaped
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import Observation
from operant.orbital._scenario.tree import Record

NOISE_FLOOR = 1e-12  # added to each variance of the process noise


@dataclass(frozen=True, eq=False)
class ParticleFilterBelief(Record):
    """The belief of a particle filter: a cloud of K particles for each observer and object.

    Attributes
    ----------
    particles : float64 array, shape (N, G + B, K, d)
        The objects are ordered as in an observation. In memory, each component's K values lie together.
    log_weights : float64 array, shape (N, G + B, K)
        The logarithms of weights that add up to 1 in each cloud.
    n_eff : float64 array, shape (N, G + B)
        The effective number of particles, 1 / Σw², after the last update and before any resampling.
    weight_entropy : float64 array, shape (N, G + B)
        The entropy of the weights, -Σw ln w, at the same moment.
    resampled : bool array, shape (N, G + B)
        Whether that update resampled the cloud.
    """

    particles: Array
    log_weights: Array
    n_eff: Array
    weight_entropy: Array
    resampled: Array

    @property
    def mean(self) -> Array:
        """The weighted mean of each cloud, with shape (N, G + B, d). It is computed each time that you read it."""
        particles = real_array(self.particles, "belief.particles", ArgumentError)
        if particles.ndim < 2 or 0 in particles.shape[-2:]:
            raise ArgumentError(f"belief.particles must have shape (..., K, d), but has {particles.shape}")
        *leading, count, d = particles.shape
        log_weights = shaped(self.log_weights, "belief.log_weights", (*leading, count), rule=None)
        log_weights = np.ascontiguousarray(log_weights, float).reshape(-1, count)
        return clouds.means(_as_clouds(particles), log_weights).reshape(*leading, d)


def _as_clouds(particles: Array) -> Array:
    """[cloud, component, particle], as the compiled code takes them. A belief of ours already lies so in memory."""
    count, d = particles.shape[-2:]
    return np.ascontiguousarray(particles.swapaxes(-1, -2), float).reshape(-1, d, count)


def as_particles(rows: Array, pairs: Pairs) -> Array:
    """A view of [cloud, component, particle] with a belief's axes."""
    return rows.reshape(*pairs, *rows.shape[1:]).swapaxes(-1, -2)


class Draw(IntEnum):
    """What a cloud's random numbers are for. Large values keep them apart from a sensor's with the same seed."""

    START = 2**40
    PROPOSE = 2**40 + 1
    RESAMPLE = 2**40 + 2


def cloud_keys(seed: Any, pairs: Pairs, *draws: Draw) -> Array:
    """[draw, cloud] keys, each of which depends only on its world's seed and its place in that world."""
    seeds = Seeds.given(seed, pairs[0] if len(pairs) == 3 else None).bits
    by_world = splitmix(seeds, [[int(draw)] for draw in draws])
    return splitmix(by_world[..., None], np.arange(math.prod(pairs[-2:]))).reshape(len(draws), -1)


def _read_belief(belief: ParticleFilterBelief, state_dim: int | None = None) -> tuple[Array, Array]:
    """Its particles and log weights, of which only the shapes are checked."""
    require(belief, (ParticleFilterBelief,), "belief", ArgumentError)
    particles = real_array(belief.particles, "belief.particles", ArgumentError)
    shape = particles.shape
    if len(shape) not in (4, 5) or 0 in shape or shape[-3] < shape[-4] or state_dim not in (None, shape[-1]):
        raise ArgumentError(
            f"belief.particles must have shape (N, G + B, K, {state_dim or 'd'}), or be a batch of them, "
            f"but has {shape}"
        )
    return particles, shaped(belief.log_weights, "belief.log_weights", shape[:-1], rule=None)


def _check_values(particles: Array, log_weights: Array) -> None:
    FINITE.check_array(particles, "belief.particles", ArgumentError)
    check_elements(log_weights < np.inf, log_weights, "belief.log_weights", "finite or -inf", ArgumentError)
    largest = log_weights.max(axis=-1)
    check_elements(largest > -np.inf, largest, "the largest of belief.log_weights", "finite", ArgumentError)


@dataclass(frozen=True, eq=False)
class ParticleFilterBeliefUpdater(Checked):
    """The update of a particle filter, which moves the particles, weighs them by the readings and resamples them.

    Call it as ``updater(belief, channels, applied_dv, side, seed)`` to get a new ``ParticleFilterBelief``. Pass a new
    seed at each step: the same seed gives the same noise, and ``None`` draws a fresh one.

    Parameters
    ----------
    dynamics_fn : callable
        ``f(x, u, dt)``, as for ``EKFBeliefUpdater``. A batched function gets all the particles at once, and a plain one
        is called for each.
    process_noise : array, shape (d, d)
        The covariance that each step adds. It must cover the burns of all the other vehicles.
    dt : float
        The seconds in a step, which are passed to ``dynamics_fn``.
    n_eff_threshold : float
        A cloud is resampled when its ``n_eff`` falls below this share of its particles.
    resample_jitter_scale : float
        A resampled cloud gets the process noise again, multiplied by this.
    negative_info : Off, Hard or Soft
        What to learn when a sensor does not see an object.

    Notes
    -----
    An update does the following to each cloud, where Q is ``process_noise`` plus 1e-12 on the diagonal.

    1. It moves each particle by ``dynamics_fn``.
    2. If linear channels are visible, it treats each particle as the centre of a Gaussian kernel, redraws it from that
       kernel's Kalman posterior, and weighs it by the likelihood of the readings. Otherwise it adds noise of covariance
       Q.
    3. It weighs the particles by each visible nonlinear channel, and by ``negative_info``.
    4. If too few particles carry the weight, it resamples them systematically and adds the jitter.

    The kernel's covariance is Q plus ``(4 / (K * (d + 2))) ** (2 / (d + 4))`` times the cloud's. That keeps a precise
    sensor from leaving a wide cloud with only a few useful particles. It also makes the filter cautious: with 1,000
    particles and d = 6, it widens the prior's variance by 22% at each reading.

    Arithmetic is float64, but the standard normal draws have float32 precision and reach at most 6.6.

    Examples
    --------
    >>> import numpy as np
    >>> from operant import orbital
    >>> from operant.orbital import BySide
    >>> radar = orbital.RangeLimitedObservation(sensor_range_m=1200, sigma_range=5)
    >>> config = orbital.make_pursuit_evasion(n_guards=2, guard_observation_fn=radar, bandit_observation_fn=radar)
    >>> env = orbital.OrbitalGymEnv(config)
    >>> start = orbital.ParticleFilterTrackedInitializer(env.layout, 200, sigma_pos_m=100, sigma_vel_mps=0.1)
    >>> update = orbital.ParticleFilterBeliefUpdater(
    ...     orbital.FilterDynamics.from_env(env), 1e-3 * np.eye(6), config.dt, negative_info=orbital.Soft([50])
    ... )
    >>> players = BySide(orbital.ZeroControl(), orbital.LeadInterceptPursuer())
    >>> traj, beliefs = orbital.belief_rollout(
    ...     env, players, None, BySide(start, start), BySide(update, update), seed=range(4), n_steps=30,
    ...     team_sync_fns=BySide(orbital.PFTeamFusion(), None),
    ... )
    >>> beliefs.guard.particles[3, -1, 0, 2].shape  # seed 3, the last step, guard 0's cloud of the bandit
    (200, 6)
    """

    dynamics_fn: Callable[..., Any]
    process_noise: Array
    dt: float = number()
    n_eff_threshold: float = number(0.5, low=0)
    resample_jitter_scale: float = number(0.0, low=0)
    negative_info: NegativeInfo = field(default_factory=Off)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("process_noise", checked_process_noise(self.process_noise, self._name("process_noise")))
        check_dynamics(self.dynamics_fn, len(self.process_noise), self._name("dynamics_fn"))
        require(self.negative_info, (Off, Hard, Soft), self._name("negative_info"))

    @built_in
    @refuse_too_large("the particles")
    def __call__(
        self,
        belief: ParticleFilterBelief,
        channels: Sequence[Observation],
        applied_dv: Any,
        side: Any = None,
        seed: Any = None,
    ) -> ParticleFilterBelief:
        d = len(self.process_noise)
        before, old_weights = _read_belief(belief, d)
        pairs, count = before.shape[:-2], before.shape[-2]
        read, burns = read_channels(channels, pairs, d), known_burns(applied_dv, pairs, burn_width(d))
        for channel in read:
            channel.check_values()
        if len(pairs) == 2 and (worlds := batch_of(seed)):  # the one belief holds for every seed
            pairs, read = (worlds, *pairs), [channel.repeated(worlds) for channel in read]
            before, old_weights = (np.broadcast_to(part, (worlds, *part.shape)) for part in (before, old_weights))
            burns = np.tile(burns, (worlds, 1))
        scoring = scoring_channels(self.negative_info, read)
        propose_keys, resample_keys = cloud_keys(seed, pairs, Draw.PROPOSE, Draw.RESAMPLE)
        noise, log_weights = self.process_noise + NOISE_FLOOR * np.eye(d), packed(old_weights, count)

        # Checking every particle would take as long as moving it. A bad one shows in the result, and is named then.
        try:
            particles = self._moved(before, burns)
            _propose(particles, log_weights, [each for each in read if each.models is not None], noise, propose_keys)
            for channel in read:
                if channel.models is None:
                    _weigh_nonlinear(channel, particles, log_weights)
            for channel, softness in scoring:
                weigh_misses(channel, softness, as_particles(particles, pairs), log_weights)
            measures = self._resample(particles, log_weights, pairs, noise, resample_keys)
        except ArgumentError:
            _check_values(before, old_weights)
            raise
        return ParticleFilterBelief(as_particles(particles, pairs), log_weights.reshape(*pairs, count), *measures)

    def _moved(self, particles: Array, burns: Array) -> Array:
        if (mean_motion := hcw_mean_motion(self.dynamics_fn)) is not None:
            return clouds.coast(_as_clouds(particles), burns, mean_motion, self.dt)
        FINITE.check_array(particles, "belief.particles", ArgumentError)
        return _as_clouds(advance(self.dynamics_fn, packed(particles, *particles.shape[-2:]), burns, self.dt))

    def _resample(self, particles: Array, log_weights: Array, pairs: Pairs, noise: Array, keys: Array) -> list[Array]:
        """It returns ``n_eff``, ``weight_entropy`` and ``resampled``."""
        n_eff, entropy, resampled = np.empty(len(keys)), np.empty(len(keys)), np.empty(len(keys), bool)
        settings = self.n_eff_threshold, noise, self.resample_jitter_scale
        failed = clouds.resample(particles, log_weights, n_eff, entropy, resampled.view(np.uint8), *settings, keys)
        if failed >= 0:
            raise ArgumentError(
                f"{filter_name(failed, pairs)} is left with no finite particle that has any weight. "
                "Its readings or scores rule out all of them, or its numbers have overflowed."
            )
        return [measure.reshape(pairs) for measure in (n_eff, entropy, resampled)]


def _propose(particles: Array, log_weights: Array, linear: list[Channel], noise: Array, keys: Array) -> None:
    """Stack the linear channels into one, whose R is block diagonal, and update the clouds by it."""
    count, d = particles.shape[:2]
    width = sum(channel.readings.shape[1] for channel in linear)
    readings, visible = np.empty((count, width)), np.empty((count, width), np.uint8)
    models = np.empty((max((len(c.models) for c in linear if c.models is not None), default=1), width, d))
    noises, start = np.zeros((max((len(c.noises) for c in linear), default=1), width, width)), 0
    for channel in linear:
        part = slice(start, start + channel.readings.shape[1])
        readings[:, part], visible[:, part] = channel.readings, channel.visible[:, None]
        models[:, part], start = channel.models, part.stop
        noises[:, part, part] = np.repeat(channel.noises, len(noises) // len(channel.noises), axis=0)
    if (failed := clouds.propose(particles, log_weights, readings, visible, models, noises, noise, keys)) >= 0:
        raise no_uncertainty([channel for channel in linear if channel.visible[failed]], failed)


def _weigh_nonlinear(channel: Channel, particles: Array, log_weights: Array) -> None:
    seen = np.flatnonzero(channel.visible)
    if not seen.size:
        return
    residuals = channel.readings[seen, None] - expected_readings(channel, seen, particles[seen].swapaxes(1, 2))
    if (failed := clouds.weigh_residuals(log_weights, seen, _as_clouds(residuals), channel.noises_of(seen))) >= 0:
        raise ArgumentError(
            f"{channel.name}.obs_noise must be positive definite to weigh particles by an obs_fn, "
            f"but is singular for {filter_name(failed, channel.pairs)}"
        )


@dataclass(frozen=True)
class PFTeamFusion:
    """Pool the particles that teammates have of each opponent.

    Call it as ``fusion(belief, contact)``, or give it to ``operant.orbital.belief_rollout`` in ``team_sync_fns``.
    ``contact`` is a bool array of shape (N,) that marks the observers who take part. They all get the same K particles
    of equal weight, resampled from their clouds together. If fewer than two are marked, nothing changes.

    It draws no random numbers. Pooling averages beliefs and does not multiply them, so sharing at every step counts no
    reading twice. There is no fusion for the Kalman filters.
    """

    @built_in
    @refuse_too_large("the particles")
    def __call__(self, belief: ParticleFilterBelief, contact: Any) -> ParticleFilterBelief:
        given, old_weights = _read_belief(belief)
        _check_values(given, old_weights)
        pairs, (observers, objects, count, d) = given.shape[:-2], given.shape[-4:]
        marks = shaped(contact, "contact", pairs[:-1], (observers,))
        check_elements((marks == 0) | (marks == 1), marks, "contact", "true or false", ArgumentError)

        particles = packed(given.swapaxes(-1, -2), observers, objects, d, count)
        log_weights = packed(old_weights, observers, objects, count)
        for world, marked in enumerate(np.broadcast_to(marks, (len(particles), observers))):
            team = np.flatnonzero(marked)
            if len(team) < 2:
                continue
            picks = clouds.pool(np.ascontiguousarray(log_weights[world, team, observers:].swapaxes(0, 1)))
            for opponent, chosen in enumerate(picks, observers):
                pooled = np.concatenate(particles[world, team, opponent], axis=1)
                particles[world, team, opponent] = pooled.take(chosen, axis=1)
            log_weights[world, team, observers:] = -clouds.log_of(count)
        fused = as_particles(particles.reshape(-1, d, count), pairs)
        return belief.replace(particles=fused, log_weights=log_weights.reshape(*pairs, count))
