"""A nonlinear model, and helpers that the tests of the filters share."""

from pathlib import Path

import numpy as np

from operant.orbital import Observation

RECORDED = dict(np.load(Path(__file__).parent / "recordings" / "filters" / "updates.npz"))


def swing(x, u, dt):
    """Two pendulums with drag. It takes one state or rows of them, and complex ones too."""
    p, v = x[..., :2], x[..., 2:] + u
    speed = np.sqrt(1 + v[..., :1] ** 2 + v[..., 1:] ** 2)
    return np.concatenate([p + dt * v, v - dt * (0.1 * np.sin(p) + 0.01 * v * speed)], axis=-1)


def polar(x):
    """Range and bearing, for x > 0."""
    return np.stack([np.sqrt(x[..., 0] ** 2 + x[..., 1] ** 2), np.arctan(x[..., 1] / x[..., 0])], axis=-1)


LINEAR = Observation(*(RECORDED[f"linear_{part}"] for part in ("obs", "visible", "matrix", "noise")))
POLAR = Observation(
    RECORDED["polar_obs"], RECORDED["polar_visible"], None, RECORDED["polar_noise"], polar, lambda p: 9 - p[..., 0]
)


def covariance(rng, *shape):
    root = rng.normal(size=(*shape, shape[-1]))
    return root @ root.swapaxes(-1, -2) + np.eye(shape[-1])


def normalized_errors(error, cov):
    """The squared error in units of the covariance, whose mean is d for a consistent filter."""
    return np.einsum("...i,...ij,...j->...", error, np.linalg.inv(cov), error)
