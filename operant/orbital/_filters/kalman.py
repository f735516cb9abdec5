"""The linear and the extended Kalman filter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from operant._utils.validation import Boolean, real_array
from operant.engine import ArgumentError, ConfigError
from operant.engine.errors import refuse_too_large
from operant.orbital._filters.functions import advance, check_dynamics, expected_readings, hcw_mean_motion
from operant.orbital._filters.inputs import (
    Channel,
    Pairs,
    burn_width,
    checked_process_noise,
    known_burns,
    no_uncertainty,
    packed,
    read_channels,
    true_states,
)
from operant.orbital._physics import clouds, kalman
from operant.orbital._scenario.checks import Array, Checked, Rule, number, require, shaped
from operant.orbital._scenario.frames import StateLayout
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import EnvState, Observation, Side
from operant.orbital._scenario.tree import Record

RELATIVE_STEP = 1e-3  # of the differences that give a Jacobian


@dataclass(frozen=True, eq=False)
class KFBelief(Record):
    """``mean`` is (N, G + B, d) and ``cov`` (N, G + B, d, d), with the objects ordered as in an observation."""

    mean: Array
    cov: Array


@dataclass(frozen=True, eq=False)
class EKFBelief(KFBelief):
    """An extended Kalman filter's ``mean`` and ``cov``, shaped as the linear filter's."""


class _Initializer:
    _belief = KFBelief

    def __init__(self, layout: StateLayout, variance_diag: Any) -> None:
        require(layout, (StateLayout,), "layout")
        self.layout = layout
        self.variance_diag = self._vector(variance_diag, "variance_diag", Rule(low=0))

    def _vector(self, values: Any, name: str, rule: Rule) -> Array:
        d = self.layout.dynamics_state_dim
        return np.array(np.broadcast_to(shaped(values, name, (d,), (), rule=rule, error=ConfigError), d), float)

    def _means(self, truth: Array) -> Array:
        return truth

    @built_in
    @refuse_too_large("the beliefs")
    def __call__(self, state: EnvState, side: Side, seed: Any = None) -> KFBelief:
        truth = true_states(self.layout, state, side)
        cov = np.broadcast_to(np.diag(self.variance_diag), (*truth.shape, truth.shape[-1]))
        return self._belief(np.array(np.broadcast_to(self._means(truth), truth.shape), float, order="C"), cov.copy())


class KFFromTruthInitializer(_Initializer):
    """Start every filter at the true state, with these variances."""


class KFUniformDefaultInitializer(_Initializer):
    """Start every filter at ``default_mean``, with these variances."""

    def __init__(self, layout: StateLayout, default_mean: Any, variance_diag: Any) -> None:
        super().__init__(layout, variance_diag)
        self.default_mean = self._vector(default_mean, "default_mean", Rule())

    def _means(self, truth: Array) -> Array:
        return self.default_mean


class EKFFromTruthInitializer(KFFromTruthInitializer):
    """Start every extended filter at the true state, with these variances."""

    _belief = EKFBelief


class EKFUniformDefaultInitializer(KFUniformDefaultInitializer):
    """Start every extended filter at ``default_mean``, with these variances."""

    _belief = EKFBelief


class _Filters:
    """A copy of a belief with a row for each filter, which the steps change in place."""

    def __init__(self, belief: KFBelief, d: int) -> None:
        require(belief, (KFBelief, EKFBelief), "belief", ArgumentError)
        shape = real_array(belief.mean, "belief.mean", ArgumentError).shape
        if len(shape) not in (3, 4) or shape[-1] != d or 0 in shape or shape[-2] < shape[-3]:
            raise ArgumentError(f"belief.mean must have shape (N, G + B, {d}), or be a batch of them, but has {shape}")
        self.pairs: Pairs = shape[:-1]
        self.mean = packed(shaped(belief.mean, "belief.mean", shape), d)
        self.cov = packed(shaped(belief.cov, "belief.cov", (*shape, d)), d, d)
        self._kind = EKFBelief if isinstance(belief, EKFBelief) else KFBelief

    def correct(self, channel: Channel, joseph: bool) -> None:
        """A nonlinear channel is linearized about the current means."""
        models, expected = channel.models, None
        if models is None:
            if not (seen := np.flatnonzero(channel.visible)).size:
                return
            expected, models = np.zeros(channel.readings.shape), np.zeros((*channel.readings.shape, self.mean.shape[1]))
            expected[seen], models[seen] = _linearized(partial(expected_readings, channel, seen), self.mean[seen])
        readings, visible = channel.readings, channel.visible.view(np.uint8)
        failed = kalman.correct(self.mean, self.cov, readings, visible, models, channel.noises, joseph, expected)
        if failed >= 0:
            raise no_uncertainty([channel], failed)

    def belief(self) -> KFBelief:
        d = self.mean.shape[1]
        return self._kind(self.mean.reshape(*self.pairs, d), self.cov.reshape(*self.pairs, d, d))


def _linearized(function: Callable[[Array], Array], means: Array) -> tuple[Array, Array]:
    """The value and the Jacobian at each mean, by five-point central differences.

    ``function`` maps [filter, point, d] to [filter, point, k].
    """
    count, d = means.shape
    steps = RELATIVE_STEP * np.maximum(1, np.abs(means))
    stencil = np.concatenate([np.zeros((1, d)), *(multiple * np.eye(d) for multiple in (1, -1, 2, -2))])
    values = function(means[:, None] + stencil * steps[:, None])
    ahead, behind, far_ahead, far_behind = values[:, 1:].reshape(count, 4, d, -1).swapaxes(0, 1)
    slopes = (8 * (ahead - behind) - (far_ahead - far_behind)) / (12 * steps[..., None])
    return np.ascontiguousarray(values[:, 0]), np.ascontiguousarray(slopes.swapaxes(1, 2))


class KFBeliefUpdater:
    """Predict, then correct with each channel where it is visible. An observer knows only its own burn.

    Parameters
    ----------
    stm : (d, d)
        Normally ``hcw_transition(env.mean_motion, config.dt, d)``.
    control_matrix : (d, 2 or 3)
        Normally the velocity columns of ``stm``.
    process_noise : (d, d)
    use_joseph_form : bool
        Keeps the covariance symmetric and positive in spite of rounding.
    """

    def __init__(self, stm: Any, control_matrix: Any, process_noise: Any, use_joseph_form: bool = True) -> None:
        self.stm = np.array(shaped(stm, "stm", (6, 6), (4, 4), error=ConfigError), float, order="C")
        d = len(self.stm)
        control_matrix = shaped(control_matrix, "control_matrix", (d, 3), (d, 2), error=ConfigError)
        self.control_matrix = packed(control_matrix, control_matrix.shape[1])
        self.process_noise = packed(shaped(process_noise, "process_noise", (d, d), error=ConfigError), d)
        Boolean().check(use_joseph_form, "use_joseph_form", ConfigError)
        self.use_joseph_form = use_joseph_form

    @built_in
    @refuse_too_large("the beliefs")
    def __call__(
        self, belief: KFBelief, channels: Sequence[Observation], applied_dv: Any, side: Any = None, seed: Any = None
    ) -> KFBelief:
        d = len(self.stm)
        filters = _Filters(belief, d)
        stm, noise = (packed(shaped(getattr(self, name), name, (d, d)), d) for name in ("stm", "process_noise"))
        control = shaped(self.control_matrix, "control_matrix", (d, 3), (d, 2))
        width = control.shape[1]
        kalman.predict_means(filters.mean, known_burns(applied_dv, filters.pairs, width), stm, packed(control, width))
        kalman.predict_covariances(filters.cov, stm[None], noise)
        for channel in read_channels(channels, filters.pairs, d):
            if channel.models is None:
                raise ArgumentError(
                    f"a linear Kalman filter cannot use {channel.name}, which has an obs_fn. Use EKFBeliefUpdater."
                )
            filters.correct(channel, self.use_joseph_form)
        return filters.belief()


@dataclass(frozen=True, eq=False)
class EKFBeliefUpdater(Checked):
    """As ``KFBeliefUpdater``, with the dynamics and any ``obs_fn`` linearized about each filter's mean.

    Parameters
    ----------
    dynamics_fn : callable
        ``f(x, u, dt)`` advances one state. u is the observer's burn if the object is the observer, and else zero.
        Its Jacobian comes from central differences, so it needs no derivative of its own.
    process_noise : (d, d)
    dt : float
    use_joseph_form : bool
    """

    dynamics_fn: Callable[..., Any]
    process_noise: Array
    dt: float = number()
    use_joseph_form: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("process_noise", checked_process_noise(self.process_noise, self._name("process_noise")))
        check_dynamics(self.dynamics_fn, len(self.process_noise), self._name("dynamics_fn"))
        Boolean().check(self.use_joseph_form, self._name("use_joseph_form"), ConfigError)

    @built_in
    @refuse_too_large("the beliefs")
    def __call__(
        self, belief: KFBelief, channels: Sequence[Observation], applied_dv: Any, side: Any = None, seed: Any = None
    ) -> KFBelief:
        d = len(self.process_noise)
        filters = _Filters(belief, d)
        read, burns = read_channels(channels, filters.pairs, d), known_burns(applied_dv, filters.pairs, burn_width(d))
        for channel in read:
            channel.check_values()
        if (mean_motion := hcw_mean_motion(self.dynamics_fn)) is None:
            move = partial(advance, self.dynamics_fn, burns=burns, dt=self.dt)
            filters.mean, jacobians = _linearized(move, filters.mean)
        else:  # the map is linear, so its Jacobian is what it makes of the unit vectors
            filters.mean = clouds.coast(filters.mean[..., None], burns, mean_motion, self.dt).reshape(-1, d)
            jacobians = clouds.coast(np.eye(d)[None], np.zeros((1, d // 2)), mean_motion, self.dt)
        kalman.predict_covariances(filters.cov, jacobians, self.process_noise)
        for channel in read:
            filters.correct(channel, self.use_joseph_form)
        return filters.belief()
