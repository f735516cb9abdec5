"""The error bounds that docs/reference/cython.md states, against mpmath."""

import mpmath
import numpy as np
import pytest

from support import assert_same

# Function: where it is sampled, and its bound in units in the last place.
CASES = {
    "sin": ((-1e5, 1e5), 2),
    "cos": ((-1e5, 1e5), 2),
    "asin": ((-1, 1), 4),
    "acos": ((-1, 1), 4),
    "exp": ((-87, 88), 2),
    "expm1": ((-30, 80), 3),
    "log": ((1e-30, 1e30), 2),
    "log1p": ((-0.999, 1e6), 2),
    "tanh": ((-25, 25), 4),
    "sqrt": ((0, 1e30), 0.5),
    "floor": ((-1e17, 1e17), 0),
    "atan2": ((-100, 100), 4),
}
PRECISIONS = [np.float32, np.float64]


def evaluate(probes, x, y=None):
    return (probes.evaluate32 if x.dtype == np.float32 else probes.evaluate64)(x, x if y is None else y)


def samples(low, high, dtype, seed):
    """Evenly spread, around 1, and at every scale."""
    rng = np.random.default_rng(seed)
    scales = rng.choice([-1, 1], 4000) * 10 ** rng.uniform(-12, 18, 4000)
    x = np.concatenate([rng.uniform(low, high, 1000), rng.uniform(-4, 4, 2000), scales]).astype(dtype)
    return x[(x >= low) & (x <= high)]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_error_bounds(probes, name, dtype):
    (low, high), bound = CASES[name]
    x = samples(low, high, dtype, 0)
    y = np.random.default_rng(1).permutation(x)
    worst = 0
    with mpmath.workprec(200):
        for a, b, ours in zip(x.tolist(), y.tolist(), evaluate(probes, x, y)[name].tolist(), strict=True):
            exact = mpmath.atan2(a, b) if name == "atan2" else getattr(mpmath, name)(a)
            unit = float(np.spacing(dtype(abs(exact))))
            if name in ("sin", "cos"):  # near a far-out zero, the error is that of reducing the angle
                unit = max(unit, abs(a) * float(np.finfo(dtype).eps) ** 2)
            worst = max(worst, float(abs(ours - exact)) / unit)
    assert worst <= bound


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_wrap_angle(probes, dtype):
    x = samples(-1e5, 1e5, dtype, 2)
    wrapped = evaluate(probes, x)["wrap_angle"]
    assert (np.abs(wrapped) <= dtype(np.pi)).all()
    np.testing.assert_array_equal(wrapped[np.abs(x) < 3.14], x[np.abs(x) < 3.14])
    with mpmath.workprec(200):
        errors = [
            abs(2 * mpmath.sin((mpmath.mpf(a) - b) / 2)) for a, b in zip(x.tolist(), wrapped.tolist(), strict=True)
        ]
    assert max(errors) <= 4 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_special_values_follow_numpy(probes, dtype):
    limits = np.finfo(dtype)
    edges = [0, 1, 2, 100, 720, 1000, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan]
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.concatenate([edges, np.negative(edges)]).astype(dtype)] * 2))
    ours = evaluate(probes, x, y)
    renamed = {"asin": np.arcsin, "acos": np.arccos, "atan2": lambda x: np.arctan2(x, y)}
    for name in CASES:
        with np.errstate(all="ignore"):
            expected = renamed.get(name, getattr(np, name, None))(x)
        kept = np.abs(x) != limits.max if name in ("sin", "cos") else slice(None)
        np.testing.assert_allclose(
            ours[name][kept], expected[kept], 4 * limits.eps, 2 * limits.smallest_subnormal, err_msg=name
        )


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_sine_and_cosine_stay_bounded_for_any_angle(probes, dtype):
    ours = evaluate(probes, (10 ** np.random.default_rng(3).uniform(0, 38, 100_000)).astype(dtype))
    np.testing.assert_allclose(ours["sin"] ** 2 + ours["cos"] ** 2, 1, atol=1e-5)
    assert max(np.abs(ours["sin"]).max(), np.abs(ours["cos"]).max()) <= 1


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("largest", [0, 0.78, 0.79, -0.79, 3, -1e30, np.inf, np.nan])
def test_many_angles_at_once_have_the_bits_of_each_alone(probes, dtype, largest):
    edges = np.array([0.0, -0.0, np.finfo(dtype).smallest_subnormal, -0.78], dtype)
    small = np.concatenate([edges, samples(-0.78, 0.78, dtype, 4)])
    for count, place in (1, 0), (37, 36), (len(small), 100):
        x = small[:count].copy()
        x[place] = largest
        alone, known = evaluate(probes, x), np.isfinite(x)
        for name, ours in zip(["sin", "cos"], probes.sincos_each(x), strict=True):
            assert_same(ours[known], alone[name][known])
            assert np.isnan(ours[~known]).all()
