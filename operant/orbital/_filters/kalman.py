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
    """The belief of a Kalman filter: a Gaussian for each observer and object, ordered as in an observation.

    Attributes
    ----------
    mean : float64 array, shape (N, G + B, d)
        The estimated states, relative to the lady.
    cov : float64 array, shape (N, G + B, d, d)
        Their covariances.
    """

    mean: Array
    cov: Array


@dataclass(frozen=True, eq=False)
class EKFBelief(KFBelief):
    """The belief of an extended Kalman filter, with the ``mean`` and ``cov`` of a ``KFBelief``."""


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
    """Start a ``KFBelief`` at the true states. It is called as ``initializer(state, side, seed)``.

    Parameters
    ----------
    layout : StateLayout
        The scenario's ``env.layout``.
    variance_diag : float, or array of shape (d,)
        The first variance of each component of a state.
    """


class KFUniformDefaultInitializer(_Initializer):
    """Start a ``KFBelief`` at one guess for every object. It is called as ``initializer(state, side, seed)``.

    Parameters
    ----------
    layout : StateLayout
        The scenario's ``env.layout``.
    default_mean : float, or array of shape (d,)
        The guess.
    variance_diag : float, or array of shape (d,)
        The first variance of each component of a state.
    """

    def __init__(self, layout: StateLayout, default_mean: Any, variance_diag: Any) -> None:
        super().__init__(layout, variance_diag)
        self.default_mean = self._vector(default_mean, "default_mean", Rule())

    def _means(self, truth: Array) -> Array:
        return self.default_mean


class EKFFromTruthInitializer(KFFromTruthInitializer):
    """As ``KFFromTruthInitializer``, but it gives an ``EKFBelief``."""

    _belief = EKFBelief


class EKFUniformDefaultInitializer(KFUniformDefaultInitializer):
    """As ``KFUniformDefaultInitializer``, but it gives an ``EKFBelief``."""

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
    """The update of a linear Kalman filter. It predicts, and then corrects with each channel where that is visible.

    Call it as ``updater(belief, channels, applied_dv, side, seed)`` to get a new ``KFBelief``. ``applied_dv`` has the
    side's own burns, (N, 2 or 3), and the last two arguments are optional. A channel with an ``obs_fn`` is refused, and
    needs ``EKFBeliefUpdater``.

    Parameters
    ----------
    stm : array, shape (d, d)
        The state transition matrix of one step, normally ``hcw_transition(env.mean_motion, config.dt, d)``.
    control_matrix : array, shape (d, 2 or 3)
        The effect of a burn, normally the velocity columns of ``stm``.
    process_noise : array, shape (d, d)
        The covariance that each step adds. An observer knows only its own burn, so this must cover all the others.
    use_joseph_form : bool
        Whether to update the covariance in Joseph's form, which keeps it symmetric and positive in spite of rounding.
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
    """The update of an extended Kalman filter, which linearizes the dynamics and each ``obs_fn`` about the mean.

    It is called as ``KFBeliefUpdater`` is. You supply no derivatives: Jacobians come from five-point central
    differences, with a step of ``0.001 * max(1, abs(x))``. The residual is plain ``z - h(x)``, so keep angles away from
    where they wrap.

    Parameters
    ----------
    dynamics_fn : callable
        ``f(x, u, dt)`` gives the next state. ``u`` has d / 2 components: the observer's burn if the object is the
        observer, and otherwise zeros. (If d is neither 4 nor 6, ``u`` is as wide as ``applied_dv``.) From fastest to
        slowest, it may be:

        - A ``FilterDynamics``.
        - A function marked with ``operant.batched``. It is called once, with ``x`` of shape (M, d) and ``u`` of shape
          (M, d / 2), where M covers all the worlds and filters.
        - A plain function, which is called 4d + 1 times for each observer and object.
    process_noise : array, shape (d, d)
        The covariance that each step adds. It must cover the burns of all the other vehicles.
    dt : float
        The seconds in a step, which are passed to ``dynamics_fn``.
    use_joseph_form : bool
        As for ``KFBeliefUpdater``.

    Examples
    --------
    >>> import numpy as np
    >>> import operant
    >>> from operant import orbital
    >>> env = orbital.OrbitalGymEnv(orbital.make_pursuit_evasion())
    >>> state, outputs = env.reset(0)
    >>> belief = orbital.EKFFromTruthInitializer(env.layout, variance_diag=100)(state, "guard")
    >>> @operant.batched
    ... def distance(x):
    ...     return np.linalg.norm(x[:, :3], axis=1, keepdims=True)
    >>> ranges = orbital.Observation(np.full((1, 2, 1), 1000.0), [[True, False]], obs_noise=[[25]], obs_fn=distance)
    >>> update = orbital.EKFBeliefUpdater(orbital.FilterDynamics.from_env(env), 1e-3 * np.eye(6), dt=10)
    >>> update(belief, [ranges], np.zeros((1, 3))).cov.shape
    (1, 2, 6, 6)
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
