"""A linear Kalman filter for each observer and each object that it may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.validation import Boolean, real_array
from operant.engine import ArgumentError, ConfigError
from operant.engine.errors import refuse_too_large
from operant.orbital._physics import kalman
from operant.orbital._scenario.checks import Array, Rule, batch_shape, require, shaped
from operant.orbital._scenario.frames import StateLayout
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import BySide, EnvState, Observation, Side, batch_of_state, side_of
from operant.orbital._scenario.tree import Record


@dataclass(frozen=True, eq=False)
class KFBelief(Record):
    """``mean`` is (N, G + B, d) and ``cov`` (N, G + B, d, d), with the objects ordered as in an observation."""

    mean: Array
    cov: Array


class _Initializer:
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
        rows, side, d = batch_shape(batch_of_state(state)), side_of(side), self.layout.dynamics_state_dim
        counts = BySide(self.layout.n_guards, self.layout.n_bandits)
        fleets = [
            shaped(state.fleet(each).relative, f"by the layout, the state of the {each}s", (*rows, counts.get(each), d))
            for each in (side, side.opposite())
        ]
        truth = np.concatenate(fleets, axis=-2)[..., None, :, :]
        shape = (*rows, counts.get(side), *truth.shape[-2:])
        cov = np.broadcast_to(np.diag(self.variance_diag), (*shape, d))
        return KFBelief(np.array(np.broadcast_to(self._means(truth), shape), float, order="C"), cov.copy())


class KFFromTruthInitializer(_Initializer):
    """Start every filter at the true state, with these variances."""


class KFUniformDefaultInitializer(_Initializer):
    """Start every filter at ``default_mean``, with these variances."""

    def __init__(self, layout: StateLayout, default_mean: Any, variance_diag: Any) -> None:
        super().__init__(layout, variance_diag)
        self.default_mean = self._vector(default_mean, "default_mean", Rule())

    def _means(self, truth: Array) -> Array:
        return self.default_mean


def _packed(array: Array, *shape: int) -> Array:
    """A contiguous copy, with all leading axes made one."""
    return np.array(array, float, order="C").reshape(-1, *shape)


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
        self.control_matrix = _packed(control_matrix, control_matrix.shape[1])
        self.process_noise = _packed(shaped(process_noise, "process_noise", (d, d), error=ConfigError), d)
        Boolean().check(use_joseph_form, "use_joseph_form", ConfigError)
        self.use_joseph_form = use_joseph_form

    @built_in
    @refuse_too_large("the beliefs")
    def __call__(
        self, belief: KFBelief, channels: Sequence[Observation], applied_dv: Any, side: Any = None, seed: Any = None
    ) -> KFBelief:
        require(belief, (KFBelief,), "belief", ArgumentError)
        require(channels, (tuple, list), "channels", ArgumentError)
        d = len(self.stm)
        stm, noise = (_packed(shaped(getattr(self, name), name, (d, d)), d) for name in ("stm", "process_noise"))
        control = shaped(self.control_matrix, "control_matrix", (d, 3), (d, 2))
        width, shape = control.shape[1], real_array(belief.mean, "belief.mean", ArgumentError).shape
        if len(shape) not in (3, 4) or shape[-1] != d or 0 in shape or shape[-2] < shape[-3]:
            raise ArgumentError(f"belief.mean must have shape (N, G + B, {d}), or be a batch of them, but has {shape}")
        mean = _packed(shaped(belief.mean, "belief.mean", shape), d)
        cov = _packed(shaped(belief.cov, "belief.cov", (*shape, d)), d, d)
        burns, own = np.zeros((*shape[:-1], 3)), np.arange(shape[-3])
        dv = shaped(applied_dv, "applied_dv", (*shape[:-2], 3), (*shape[:-2], 2))
        burns[..., own, own, : dv.shape[-1]] = dv
        kalman.predict(mean, cov, _packed(burns[..., :width], width), stm, _packed(control, width), noise)
        for index, channel in enumerate(channels):
            self._correct(mean, cov, shape, channel, f"channels[{index}]")
        return KFBelief(mean.reshape(shape), cov.reshape(*shape, d))

    def _correct(self, mean: Array, cov: Array, shape: tuple[int, ...], channel: Observation, name: str) -> None:
        require(channel, (Observation,), name, ArgumentError)
        if channel.obs_matrix is None or channel.obs_noise is None:
            raise ArgumentError(f"a Kalman filter needs the obs_matrix and obs_noise of {name}, but one is None")
        rows, d, k = shape[:-3], shape[-1], max(1, (1, *np.shape(channel.obs))[-1])
        readings = _packed(shaped(channel.obs, f"{name}.obs", (*shape[:-1], k), rule=None), k)
        visible = (shaped(channel.visible, f"{name}.visible", shape[:-1]) != 0).ravel().view(np.uint8)
        model, noise = (
            _packed(
                np.broadcast_to(shaped(getattr(channel, part), f"{name}.{part}", rows + size, size), rows + size), *size
            )
            for part, size in (("obs_matrix", (k, d)), ("obs_noise", (k, k)))
        )
        if (failed := kalman.correct(mean, cov, readings, visible, model, noise, self.use_joseph_form)) >= 0:
            place = list(map(int, np.unravel_index(failed, shape[:-1])))
            raise ArgumentError(
                f"the filter at {place} cannot use {name}: neither it nor the reading has any uncertainty. "
                "Give process_noise or the sensor some."
            )
