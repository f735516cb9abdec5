"""What every filter is given, checked and laid out with one row for each filter.

A belief's *pairs* are its leading axes: (N, G + B), after the batch axis if there is one.
"""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.validation import real_array
from operant.engine import ArgumentError, BatchError, ConfigError
from operant.orbital._physics import kalman
from operant.orbital._scenario.channels import functions_by_world
from operant.orbital._scenario.checks import FINITE, Array, batch_shape, require, shaped
from operant.orbital._scenario.frames import StateLayout
from operant.orbital._scenario.records import BySide, EnvState, Observation, Side, batch_of_state, side_of

Pairs = tuple[int, ...]


def packed(array: Array, *shape: int) -> Array:
    """A contiguous copy, with all leading axes made one."""
    return np.array(array, float, order="C").reshape(-1, *shape)


def filter_name(index: int, pairs: Pairs) -> str:
    """How a message names the filter in this row."""
    *world, observer, target = np.unravel_index(index, pairs)
    name = f"observer {observer}'s filter of object {target}"
    return f"{name} in world {world[0]}" if world else name


def true_states(layout: StateLayout, state: EnvState, side: Side) -> Array:
    """The truth for each of a side's filters, as a read-only view of shape (*pairs, d)."""
    rows, side, d = batch_shape(batch_of_state(state)), side_of(side), layout.dynamics_state_dim
    counts = BySide(layout.n_guards, layout.n_bandits)
    fleets = [
        shaped(state.fleet(each).relative, f"for this layout, the {each}s' state", (*rows, counts.get(each), d))
        for each in (side, side.opposite())
    ]
    truth = np.concatenate(fleets, axis=-2)[..., None, :, :]
    return np.broadcast_to(truth, (*rows, counts.get(side), *truth.shape[-2:]))


def checked_process_noise(given: Any, name: str) -> Array:
    """A read-only copy of one covariance."""
    matrix = np.array(real_array(given, name, ConfigError), float, order="C")
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ConfigError(f"{name} must have shape (d, d), but has {matrix.shape}")
    FINITE.check_array(matrix, name, ConfigError)
    _check_covariances(matrix[None], name, ConfigError)
    matrix.flags.writeable = False
    return matrix


def _check_covariances(matrices: Array, name: str, error: type[BatchError]) -> None:
    if len(matrices) and (index := kalman.first_non_covariance(matrices)) >= 0:
        raise error(f"{name} must be symmetric and positive semidefinite, but holds {matrices[index].tolist()}")


def known_burns(applied_dv: Any, pairs: Pairs, width: int | None) -> Array:
    """Each filter's u, which is zero unless the object is the observer. It is cut or padded to ``width``, if given."""
    dv = real_array(applied_dv, "applied_dv", ArgumentError)
    widths = (3, 2) if width or not dv.ndim else (max(dv.shape[-1], 1),)
    dv = shaped(dv, "applied_dv", *[(*pairs[:-1], each) for each in widths])[..., :width]
    burns, own = np.zeros((*pairs, width or dv.shape[-1])), np.arange(pairs[-2])
    burns[..., own, own, : dv.shape[-1]] = dv
    return burns.reshape(-1, burns.shape[-1])


def burn_width(state_dim: int) -> int | None:
    """That of a ``dynamics_fn``'s u. A state that is not a vehicle's takes whatever it is given."""
    return state_dim // 2 if state_dim in (4, 6) else None


@dataclass(frozen=True)
class Channel:
    """An ``Observation`` that fits a belief. Equal runs of filters share each matrix."""

    name: str
    pairs: Pairs
    readings: Array  # [filter, k]
    visible: Array  # [filter], of bool
    models: Array | None  # [1 or world, k, d], or None for a nonlinear channel
    noises: Array  # [1, world or filter, k, k]
    obs_fns: list[Any]  # one for each world
    score_fns: list[Any]

    def noises_of(self, filters: Array) -> Array:
        return self.noises[filters // (len(self.visible) // len(self.noises))]

    def check_values(self) -> None:
        """Whatever is not visible may hold anything."""
        if not np.isfinite(self.readings[self.visible]).all():
            seen = np.where(self.visible[:, None], self.readings, 0)
            FINITE.check_array(seen.reshape(*self.pairs, -1), f"{self.name}.obs", ArgumentError)
        used = self.noises[self.visible] if len(self.noises) == len(self.visible) else self.noises
        _check_covariances(used, f"{self.name}.obs_noise", ArgumentError)

    def repeated(self, worlds: int) -> Channel:
        """One world's channel for each of a batch."""
        return dataclasses.replace(
            self,
            pairs=(worlds, *self.pairs),
            readings=np.tile(self.readings, (worlds, 1)),
            visible=np.tile(self.visible, worlds),
            noises=np.tile(self.noises, (worlds, 1, 1)),
            obs_fns=self.obs_fns * worlds,
            score_fns=self.score_fns * worlds,
        )


def no_uncertainty(channels: list[Channel], index: int) -> ArgumentError:
    """The error for a filter whose innovation has a singular covariance."""
    return ArgumentError(
        f"{filter_name(index, channels[0].pairs)} cannot use {' with '.join(c.name for c in channels)}, because both "
        "its estimate and the reading have zero variance. Make process_noise or the channel's obs_noise positive."
    )


def read_channels(channels: Any, pairs: Pairs, state_dim: int) -> list[Channel]:
    require(channels, (tuple, list), "channels", ArgumentError)
    return [_read_channel(channel, f"channels[{k}]", pairs, state_dim) for k, channel in enumerate(channels)]


def _read_channel(channel: Observation, name: str, pairs: Pairs, d: int) -> Channel:
    require(channel, (Observation,), name, ArgumentError)
    rows = pairs[:-2]
    obs_fns, score_fns = (
        functions_by_world(getattr(channel, part), math.prod(rows), f"{name}.{part}")
        for part in ("obs_fn", "visibility_score_fn")
    )
    is_linear = obs_fns[0] is None
    if any((function is None) != is_linear for function in obs_fns):
        raise ArgumentError(f"{name} must have an obs_fn in every world or in none, but has one in only some")
    if channel.obs_noise is None or (is_linear and channel.obs_matrix is None):
        raise ArgumentError(
            f"a filter needs the {'obs_matrix' if is_linear else 'obs_fn'} and obs_noise of {name}, but one is None"
        )
    readings = real_array(channel.obs, f"{name}.obs", ArgumentError)
    k = max(readings.shape[-1], 1) if readings.ndim else 1
    readings = packed(shaped(readings, f"{name}.obs", (*pairs, k), rule=None), k)
    visible = (shaped(channel.visible, f"{name}.visible", pairs) != 0).ravel()

    models = None
    if is_linear:
        models = packed(shaped(channel.obs_matrix, f"{name}.obs_matrix", (*rows, k, d), (k, d)), k, d)
    shapes = (*rows, k, k), (k, k), (*pairs, k, k), (*pairs[-2:], k, k)
    noises = shaped(channel.obs_noise, f"{name}.obs_noise", *shapes, rule=None)
    if noises.ndim >= 4:  # a pair that is not visible needs no R
        noises = np.where(visible.reshape(*pairs, 1, 1), noises, 0)
    FINITE.check_array(noises, f"{name}.obs_noise", ArgumentError)
    return Channel(name, pairs, readings, visible, models, packed(noises, k, k), obs_fns, score_fns)
