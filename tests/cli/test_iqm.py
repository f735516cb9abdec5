import itertools

import numpy as np
import pytest
from PIL import ImageColor
from scipy import stats

from operant._utils.plot import COLOURS
from operant.cli._iqm import draw_iqm, estimate, iqm_curve

NAN = np.nan


def history(returns, episodes=None, **columns):
    episodes = np.isfinite(returns).astype(int) if episodes is None else np.array(episodes)
    columns = {name: np.array(values, float) for name, values in {"mean_return": returns, **columns}.items()}
    return {"steps": 10 * np.arange(1, len(returns) + 1), "episodes": episodes, **columns}


@pytest.mark.parametrize("count", [*range(1, 14), 100])
def test_the_mean_is_scipys_trimmed_mean_in_any_order(count):
    values = 100 * np.random.default_rng(count).standard_cauchy(count)
    assert estimate(values).iqm == pytest.approx(stats.trim_mean(values, 0.25), rel=1e-12)
    np.testing.assert_equal(estimate([NAN, *values[::-1], np.inf]), estimate(values))


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 10, 41])
def test_the_interval_leaves_out_a_fortieth_of_an_independent_bootstrap_on_each_side(count):
    generator = np.random.default_rng(count)
    values = generator.exponential(size=count)
    if count <= 6:
        resamples = np.array(list(itertools.product(values, repeat=count)))
    else:
        resamples = generator.choice(values, (100_000, count))
    means, (_, low, high) = stats.trim_mean(resamples, 0.25, axis=1), estimate(values)
    error = 3 * (0.025 * 0.975 / 10_000) ** 0.5
    for beyond in low - means, means - high:
        assert np.mean(beyond > 1e-12) <= 0.025 + error and np.mean(beyond > -1e-12) >= 0.025 - error


def test_few_or_equal_values():
    np.testing.assert_equal(estimate([NAN]), (NAN, NAN, NAN))
    np.testing.assert_equal(estimate([3]), (3, NAN, NAN))
    assert estimate([1, 3]) == (2, 1, 3)
    assert estimate([1, 2, 6]) == (3, 1, 6)
    assert estimate([0.1] * 7) == (0.1, 0.1, 0.1)


def test_a_seed_counts_from_its_first_episode_and_keeps_its_latest_mean():
    curve = iqm_curve([history([NAN, 1, NAN, 5, NAN]), history([NAN, NAN, 3, 7]), history([NAN] * 5)])
    assert (curve.steps.tolist(), curve.seeds.tolist()) == ([10, 20, 30, 40, 50], [0, 1, 2, 2, 2])
    np.testing.assert_equal(curve[3:], [[NAN, 1, 2, 6, 6], [NAN, NAN, 1, 5, 5], [NAN, NAN, 3, 7, 7]])


def test_a_long_history_is_averaged_by_episode_and_self_play_by_measurement():
    returns, episodes = np.tile([1.0, 5.0], 300), np.tile([3, 1], 300)
    curve = iqm_curve([history(returns, episodes)])
    assert curve.steps.tolist() == list(range(20, 6001, 20)) and set(curve.iqm) == {2}
    curve = iqm_curve([history(0 * returns, 0 * episodes, vs_random=returns)])
    assert curve.column == "vs_random" and set(curve.iqm) == {3}


def test_the_picture_has_the_line_inside_its_band():
    picture = np.array(draw_iqm({"": iqm_curve([history([value] * 4) for value in (0, 1, 8)])}, "Title"))
    column, colour = picture[:, 500].astype(int), np.array(ImageColor.getrgb(COLOURS[0]))
    line = np.flatnonzero((column == colour).all(axis=1))
    band = np.flatnonzero(column[:, 2] - column[:, 0] > 20)
    assert (band[-1] - line.mean()) / (band[-1] - band[0]) == pytest.approx(3 / 8, abs=0.01)


@pytest.mark.parametrize("runs", [[[NAN, NAN]] * 2, [[1]], [[1], [2]], [[NAN, 1], [1, 1]]])
def test_a_curve_with_few_points_is_drawn(runs):
    picture = np.array(draw_iqm({"": iqm_curve([history(run) for run in runs])}, "Title"))
    assert (picture == ImageColor.getrgb(COLOURS[0])).all(axis=2).any() == np.isfinite(runs).any()
