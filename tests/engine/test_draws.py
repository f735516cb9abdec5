"""The draws of operant/engine/draws.pxd, against SciPy's distributions."""

import functools
import hashlib
import itertools
import math
import platform
import shutil
import warnings
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import operant
from operant import BatchedEngine
from operant._guard import TOOLCHAIN
from operant.kit._compiling.cache import cached_build
from operant.kit._compiling.sources import Sources

from support import ROOT

pytestmark = pytest.mark.slow

SOURCE = ROOT / "tests/kernels/draws.pyx"
SIZE = 1_000_000
UNLIKELY = 1e-4  # about a hundred samples are judged
TAIL = [2e-5, 1e-4, 1e-3, 1e-2]
SHARES = np.array([*TAIL, *np.linspace(0.025, 0.975, 39), *(1 - np.array(TAIL[::-1]))])
NAN, INF = math.nan, math.inf


@pytest.fixture(scope="module")
def draws():
    return operant.load(SOURCE)


def fit(sample, edges, cdf):
    """The p-value of a chi-square test, on bins that end at ``edges``. Those that expect under ten are joined."""
    kept, shares = [], [0.0]
    for edge in np.unique(edges):
        if min((share := cdf(edge)) - shares[-1], 1 - share) * len(sample) >= 10:
            kept.append(edge)
            shares.append(share)
    counts = np.bincount(np.searchsorted(kept, sample), minlength=len(shares))
    return stats.chisquare(counts, np.diff([*shares, 1]) * len(sample)).pvalue


def fit_counts(sample, law):
    """Each value has its own bin, if there are few."""
    near = np.clip(np.round(law.mean()) + np.arange(-60, 61), 0, None)
    edges = near if law.std() < 12 else np.round(law.mean() + law.std() * special.ndtri(SHARES))
    return fit(sample, edges, law.cdf)


def fit_reals(sample, law):
    return min(fit(sample, law.ppf(SHARES), law.cdf), stats.kstest(sample[:50_000], law.cdf).pvalue)


def fit_shares(chosen, shares):
    counts, shares = np.bincount(chosen, minlength=len(shares)), np.array(shares) / np.sum(shares)
    assert not counts[shares == 0].any()
    return stats.chisquare(counts[shares > 0], shares[shares > 0] * len(chosen)).pvalue


def fit_orders(rows):
    """Whether each order of the values in the first row is as likely as any other."""
    orders = {order: k for k, order in enumerate(itertools.permutations(rows[0].tolist()))}
    return fit_shares([orders[tuple(row)] for row in rows.tolist()], [1] * len(orders))


def assert_normal_to_the_last_digit(sample, mean, variance):
    """Beyond SciPy's range, the skew is under 1e-7. A count that had passed through a double would end in zeros."""
    scores = ((sample - math.floor(mean)) - float(mean % 1)) / math.sqrt(variance)
    assert fit_reals(scores, stats.norm()) > UNLIKELY
    assert fit_shares(sample % 1024, [1] * 1024) > UNLIKELY


@pytest.mark.parametrize("p", [1e-4, 0.3, 0.5, 1 - 1e-4])
def test_bernoulli(draws, p):
    assert fit_shares(draws.sample("bernoulli", SIZE, p), [1 - p, p]) > UNLIKELY


@pytest.mark.parametrize("scale", [1e-300, 2.5, 1e300])
def test_exponential(draws, scale):
    assert fit_reals(draws.sample("exponential", SIZE, scale), stats.expon(scale=scale)) > UNLIKELY


@pytest.mark.parametrize("rate", [1e-4, 0.3, 1, 9.999999, 10, 10.5, 14.7, 33.3, 1000.25, 1e6, 1e9])
def test_poisson(draws, rate):
    assert fit_counts(draws.sample("poisson", SIZE, rate), stats.poisson(rate)) > UNLIKELY


@pytest.mark.parametrize("rate", [1e15 + 0.5, 2.0**53, 2.0**62])
def test_poisson_at_huge_rates(draws, rate):
    assert_normal_to_the_last_digit(draws.sample("poisson", SIZE, rate), Fraction(rate), rate)


@pytest.mark.parametrize(
    ("n", "p"),
    [
        *[
            (1, 0.3),
            (5, 0.5),
            (19, 0.5),
            (20, 0.5),
            (21, 0.51),
            (100, 0.0999),
            (100, 0.1),
            (100, 0.8999),
            (100, 0.9001),
        ],
        *[(47, 0.33), (1025, 0.25), (10**6, 0.7), (10**6, 1 - 1e-6), (10**9, 1e-12), (10**9, 1.1e-8), (10**9, 0.4)],
    ],
)
def test_binomial(draws, n, p):
    sample = draws.sample("binomial", SIZE, p, n=n)
    assert 0 <= sample.min() <= sample.max() <= n
    assert fit_counts(sample, stats.binom(n, p)) > UNLIKELY


@pytest.mark.parametrize(("n", "p"), [(2**62, 0.3), (2**63 - 1, 0.5), (2**63 - 1, 0.999), (10**16 + 1, 0.25)])
def test_binomial_of_huge_means(draws, n, p):
    assert_normal_to_the_last_digit(draws.sample("binomial", SIZE, p, n=n), n * Fraction(p), n * p * (1 - p))


@pytest.mark.parametrize(("n", "p"), [(2**62, 1e-18), (2**63 - 1, 1e-17), (2**55 + 1, 1 - 2**-53), (2**62, 1 - 2**-53)])
def test_rare_outcomes_of_very_many_trials_are_poisson(draws, n, p):
    sample = draws.sample("binomial", SIZE, p, n=n)
    assert fit_counts(sample if p < 0.5 else n - sample, stats.poisson(n * min(p, 1 - p))) > UNLIKELY


@pytest.mark.parametrize(
    ("shape", "scale"), [(0.05, 1), (0.5, 1e-200), (0.999999, 1), (1, 1), (1.5, 1e200), (30, 0.1), (1e5, 2)]
)
def test_gamma(draws, shape, scale):
    assert fit_reals(draws.sample("gamma", SIZE, shape, scale), stats.gamma(shape, scale=scale)) > UNLIKELY


@pytest.mark.parametrize("shape", [1e9, 1e16, 1e22])
def test_gamma_of_huge_shapes(draws, shape):
    scores = (draws.sample("gamma", SIZE, shape, 1) - shape) / math.sqrt(shape)
    assert fit_reals(scores, stats.pearson3(2 / math.sqrt(shape))) > UNLIKELY


@pytest.mark.parametrize("scale", [1, 1e300])
def test_gamma_of_a_tiny_shape(draws, scale):
    """Nearly all of it lies below the smallest double, so the bins are by exponent."""

    def cdf(x):
        return float(mpmath.gammainc(1e-6, 0, mpmath.mpf(x) / scale, regularized=True))

    assert fit(draws.sample("gamma", SIZE, 1e-6, scale), 10.0 ** np.arange(-300, 301, 50), cdf) > UNLIKELY


def test_the_tests_notice_a_slightly_wrong_distribution(draws):
    rng = np.random.default_rng(0)
    for rate, wrong in (1, 1.01), (10, 10.03), (1e6, 1e6 + 10):
        assert fit_counts(draws.sample("poisson", SIZE, wrong), stats.poisson(rate)) < UNLIKELY
    assert fit_counts(np.round(rng.normal(1000, 1000**0.5, SIZE)), stats.poisson(1000)) < UNLIKELY
    assert fit_counts(draws.sample("binomial", SIZE, 0.02, n=500), stats.poisson(10)) < UNLIKELY
    assert fit_reals(draws.sample("gamma", SIZE, 1.01, 1), stats.expon()) < UNLIKELY
    without_tail = np.minimum(draws.sample("exponential", SIZE, 1), 9)  # one draw in 8,000 is changed
    assert fit_reals(without_tail, stats.expon()) < UNLIKELY
    with pytest.raises(AssertionError):
        assert_normal_to_the_last_digit(rng.normal(2.0**54, 2.0**27, SIZE).astype(np.int64), 2**54, 2**54)


@pytest.mark.parametrize("mean", [10, 17.5, 1e3, 1e6, 1e15, 2.0**62])
def test_the_probabilities_that_decide_a_rejection(draws, mean):
    counts = {*range(40), *(max(0, int(mean) + int(score * mean**0.5)) for score in np.linspace(-9, 9, 73))}
    with mpmath.workprec(200):
        for k in counts:
            exact = float(k * mpmath.log(mean) - mean - mpmath.loggamma(k + 1))
            assert draws.log_poisson(k, mean, float(k - Fraction(mean))) == pytest.approx(exact, rel=1e-13)


def assert_covers(pmf, mean, a, b, shift, height, sure):
    """A proposal is accepted with a chance of at most 1, and of at least ``sure`` where it goes untested."""
    u = np.linspace(-0.5, 0.5, 10_001)[1:-1]
    edge = 0.5 - np.abs(u)
    counts, places = np.unique(np.floor((2 * a / edge + b) * u + mean + shift), return_inverse=True)
    chances = pmf(counts)[places] * (a / edge**2 + b) / height
    assert chances.max() <= 1
    assert chances[edge >= 0.07].min() >= sure


def test_the_hats_cover_their_distributions(draws):
    """An error here would take billions of draws to see."""
    for mean in [*np.arange(10, 40, 0.37), *np.geomspace(40, 1e8, 20)]:
        assert_covers(functools.partial(stats.poisson.pmf, mu=mean), mean, **draws.poisson_hat(mean))
        for p in 0.5, 0.23, 1e-4:
            n = math.ceil(mean / p)
            pmf, hat = functools.partial(stats.binom.pmf, n=n, p=p), draws.binomial_hat(n, p)
            assert_covers(pmf, n * p, **hat | {"height": hat["height"] * pmf(int((n + 1) * p))})


def first_draw(share):
    """A stream whose first number is this share of the way from 0 to 1."""
    return min(int(Fraction(share) * 2**64), 2**64 - 2) + 1, 0


@pytest.mark.parametrize(
    ("name", "a", "n"), [("poisson", 1e-9, 0), ("binomial", 1e-12, 1000), ("binomial", 1e-9 / 2**62, 2**62)]
)
def test_an_event_too_rare_to_sample_has_its_share_of_the_stream(draws, name, a, n):
    for share, count in (0, 0), (1 - 1.0001e-9, 0), (1 - 0.9999e-9, 1):
        assert draws.sample(name, 1, a, n=n, seed=first_draw(share)) == count


@pytest.mark.parametrize("share", [0, 1])
def test_the_first_and_last_numbers_of_a_stream(draws, share):
    seed = first_draw(share)
    assert [draws.sample("bernoulli", 1, p, seed=seed)[0] for p in (0, 1e-15, 1 - 1e-15, 1)] == [
        0,
        1 - share,
        1 - share,
        1,
    ]
    assert 0 < draws.sample("exponential", 1, 1, seed=seed) < 37
    for rate in np.linspace(0.1, 12, 120):
        assert 0 <= draws.sample("poisson", 1, rate, seed=seed) < 60
        assert 0 <= draws.sample("binomial", 1, rate / 24, n=24, seed=seed) <= 24
    assert draws.sample("poisson", 1, 2.0**62, seed=seed) == pytest.approx(2**62, rel=1e-8)
    assert draws.sample("binomial", 1, 0.5, n=2**63 - 1, seed=seed) == pytest.approx(2**62, rel=1e-8)
    for weight in 5e-324, 1e-300, 0.1, 1.0, 1.7e308:
        assert draws.choose(np.array([0, weight, weight, weight, 0]), 1, 5, seed=seed) == (3 if share else 1)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        *[("bernoulli", (p,), 0) for p in (0, -1e-9, -INF)],
        *[("bernoulli", (p,), 1) for p in (1, 1 + 1e-9, INF)],
        ("bernoulli", (NAN,), -1),
        *[("exponential", (scale,), NAN) for scale in (-1, INF, NAN)],
        *[(name, (zero, 1, 7), 0) for name in ("exponential", "poisson", "binomial", "gamma") for zero in (0.0, -0.0)],
        ("poisson", (5e-324,), 0),
        ("binomial", (0.7, 0, 0), 0),
        ("binomial", (1, 0, 2**63 - 1), 2**63 - 1),
        *[("gamma", (shape, 0), 0) for shape in (0.5, 2)],
        ("gamma", (5e-324, 1), 0),
        ("gamma", (1.7e308, 1), 1.7e308),
    ],
)
def test_arguments_that_leave_nothing_to_chance(draws, name, arguments, expected):
    np.testing.assert_array_equal(draws.sample(name, 1000, *arguments), expected)


def heard(call, *arguments, **keywords):
    """The result, and the one warning, which comes as soon as Python runs again."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = call(*arguments, **keywords)
        (lambda: None)()
    (message,) = {str(each.message) for each in caught if each.category is RuntimeWarning}
    return result, message


@pytest.mark.parametrize(
    ("bad", "got"), [(-1e-300, "a negative one"), (-INF, "a negative one"), (INF, "a larger one"), (NAN, "NaN")]
)
def test_a_bad_argument_warns_and_gives_an_impossible_value(draws, bad, got):
    for wanted, expected, call, *arguments in [
        ("poisson needs a rate", -1, draws.sample, "poisson", 3, bad),
        ("binomial needs a p", -1, draws.sample, "binomial", 3, bad, 0, 5),
        ("gamma needs a finite shape", NAN, draws.sample, "gamma", 3, bad, 1),
        ("gamma needs a finite scale", NAN, draws.sample, "gamma", 3, 1, bad),
        ("categorical needs finite weights", -1, draws.choose, np.array([1, 1, bad]), 3, 3),
    ]:
        result, message = heard(call, *arguments)
        np.testing.assert_array_equal(result, expected)
        assert message.startswith(wanted)
        assert f"but got {got}, " in message


def test_other_bad_arguments(draws):
    for words, call, *arguments in [
        ("from 0 to 2**62", draws.sample, "poisson", 1, np.nextafter(2.0**62, INF)),
        ("from 0 to 1", draws.sample, "binomial", 1, np.nextafter(1, 2), 0, 5),
        ("an n of 0 or more", draws.sample, "binomial", 1, 0.9, 0, -1),
        ("a weight above 0", draws.choose, np.zeros(3), 1, 3),
        ("a negative one", draws.choose, np.array([3, -1], np.int8), 1, 2),
        ("a count and a stride", draws.choose, np.ones(3), 1, 0),
        ("a count and a stride", draws.choose, np.ones(3), 1, 3, 0),
    ]:
        result, message = heard(call, *arguments)
        assert result == -1
        assert words in message
    rows = np.arange(9.0)[None].copy()
    for count, stride in (-1, 1), (2**32, 1), (3, 0), (3, -1):
        assert "moved nothing" in heard(draws.shuffle_rows, rows, count, stride)[1]
    assert rows.tolist() == [list(range(9))]


def test_a_stream_of_zeros_does_not_hang(draws):
    for name, a in ("poisson", 50), ("binomial", 0.7):
        result, message = heard(draws.sample, name, 1, a, n=100, seed=(0, 0))
        assert result == -1
        assert "seed_stream" in message


def test_a_hook_on_any_thread_warns_the_caller_of_step(draws):
    rates = np.ones(4096)
    rates[-1] = -2
    envs = operant.make(draws.Casino, 4096, rate=rates, threads=2)
    envs.reset()
    assert "poisson needs a rate" in heard(envs.step, np.zeros(4096, int))[1]
    assert np.flatnonzero(envs.engine.field("guests") < 0).tolist() == [4095]


@pytest.mark.parametrize("dtype", "fdbBhHiIqQ")
def test_categorical_of_each_type(draws, dtype):
    """The largest values show a wrong sign, and a sum that overflows."""
    shares = [0, 1, 0, 4, 2, 0]
    top = np.finfo(dtype).max if dtype in "fd" else np.iinfo(dtype).max
    for unit in 1, top // 4:
        weights = np.array(shares, dtype) * np.array(unit, dtype)
        chosen = draws.choose(weights, 100_000, 6)
        assert fit_shares(chosen, shares) > UNLIKELY
        apart = np.stack([weights, weights[::-1], weights + 1], axis=1).ravel()
        np.testing.assert_array_equal(draws.choose(apart, 100_000, 6, 3), chosen)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_categorical_of_tiny_and_of_many_weights(draws, dtype):
    weights = np.array([1, 0, 2], dtype) * np.finfo(dtype).smallest_subnormal
    assert fit_shares(draws.choose(weights, 20_000, 3), [1, 0, 2]) > UNLIKELY
    weights = np.random.default_rng(0).uniform(0.1, 1, 500).astype(dtype)
    assert fit_shares(draws.choose(weights, 100_000, 500), weights.astype(float)) > UNLIKELY
    assert not draws.choose(weights, 10, 1).any()


@pytest.mark.parametrize("dtype", "Bhid")
def test_shuffle_of_each_size(draws, dtype):
    values = np.frombuffer(np.arange(1, 65, dtype=np.uint8), dtype)[:8]  # every byte differs
    rows = np.tile(values, (12_000, 1))
    draws.shuffle_rows(rows, 4, 2)
    assert (np.sort(rows[:, ::2]) == values[::2]).all()
    assert (rows[:, 1::2] == values[1::2]).all()
    assert fit_orders(rows[:, ::2]) > UNLIKELY


def test_shuffle_of_many_few_and_large_items(draws):
    rows = np.tile(np.arange(52, dtype=np.intc), (20_000, 1))
    for count in 0, 1:
        draws.shuffle_rows(rows, count)
    assert (rows == np.arange(52)).all()
    draws.shuffle_rows(rows, 52)
    assert fit_shares((52 * rows + np.arange(52)).ravel(), [1] * 52**2) > UNLIKELY
    cards = draws.shuffle_cards()
    assert cards != sorted(cards) == [(k, 10 + k, 20 + k) for k in range(9)]


def test_arrays_tables_rows_and_columns_in_a_kernel(draws):
    engine = BatchedEngine.from_env(draws.Casino, 20_000, seed=0)
    for chosen in engine.field("chosen").T:
        assert fit_shares(chosen, [1, 0, 2, 5]) > UNLIKELY
    engine.step_all(np.zeros(20_000, int))
    for name in "order", "row", "column":
        assert sorted(engine.field(name)[0]) == [0, 1, 2, 5]
        assert fit_orders(engine.field(name)) > UNLIKELY


def test_no_draw_takes_the_gil_and_the_simple_ones_vectorize():
    classes = cached_build(Sources.read(SOURCE)).classes
    assert not classes["Casino"]["gil"]
    vectors = "FMA" in TOOLCHAIN["instruction_sets"] and not TOOLCHAIN["bounds_checks"]
    assert classes["Queue"]["loops"][0]["vectorized"] if vectors else not classes["Queue"]["gil"]


def hashes(draws):
    size, weights = 20_000, np.arange(1, 8) / 7
    engines = [BatchedEngine.from_env(kernel, 1000, seed=0) for kernel in (draws.Casino, draws.Queue)]
    for engine in engines:
        engine.step_all(np.zeros(1000, int))
    samples = {
        "bernoulli": [draws.sample("bernoulli", size, 0.3)],
        "exponential": [draws.sample("exponential", size, 1.7), engines[1].field("wait")],
        "poisson": [draws.sample("poisson", size, rate) for rate in (0.1, 9.9, 10, 77.7, 1e6, 2.0**62)],
        "binomial": [draws.sample("binomial", size, p, n=n) for n in (9, 100, 2**63 - 1) for p in (1e-18, 0.3, 0.95)],
        "gamma": [draws.sample("gamma", size, shape, 1.3) for shape in (1e-3, 0.5, 1, 4.2, 1e9)],
        "categorical": [draws.choose(weights, size, 7), draws.choose(weights.astype(np.float32), size, 3, 2)],
        "shuffle": [engines[0].field(name) for name in ("order", "row", "column")],
    }
    joined = {name: b"".join(part.tobytes() for part in parts) for name, parts in samples.items()}
    return {name: hashlib.sha256(data).hexdigest()[:16] for name, data in joined.items()}


PINNED = {
    "bernoulli": "c1998dcb77588fb9",
    "exponential": "56c43565ea212d37",
    "poisson": "11a689449bf376b0",
    "binomial": "4a907424486de220",
    "gamma": "60410bf04f0d32e5",
    "categorical": "f5f0959d0041f070",
    "shuffle": "551517d26488b974",
}


def test_the_bits_never_change(draws):
    assert hashes(draws) == PINNED


@pytest.mark.parametrize(
    ("setting", "value"),
    [("OPERANT_MARCH", "x86-64" if platform.machine() == "x86_64" else "armv8-a"), ("CC", "clang")],
)
def test_other_builds_give_the_same_bits(draws, monkeypatch, setting, value):
    if setting == "CC" and not shutil.which(value):
        pytest.skip(f"needs {value}")
    monkeypatch.delenv("OPERANT_CFLAGS", raising=False)  # Clang's sanitizers do not fit GCC's
    monkeypatch.setenv(setting, value)
    other = operant.load(SOURCE)
    assert other is not draws
    assert hashes(other) == PINNED


def test_a_kernel_may_have_these_names_itself(tmp_path):
    (tmp_path / "tools.pxd").write_text("from operant.engine.random cimport *\n")
    (tmp_path / "own.pyx").write_text(
        """
from operant.engine.kernel cimport *
from operant.engine.random cimport *
from operant.engine.draws cimport exponential
from tools cimport *

from random import shuffle

cdef extern from "math.h":
    double gamma(double x)

cdef const float bernoulli = 0.5
categorical = "mine"

cdef int poisson(word* stream) noexcept nogil:
    return 7 + to_below(draw_bits(stream), 1)

def binomial():
    cdef word[2] stream
    seed_stream(hash_bits(0, 0), stream)
    return poisson(stream), bernoulli, categorical, shuffle.__module__, gamma(1)

cdef class Own(Kernel):
    cdef double exponential(self, Py_ssize_t i) noexcept nogil:
        return exponential(self.stream(i), 2)
"""
    )
    assert operant.load(tmp_path / "own.pyx").binomial() == (7, 0.5, "mine", "random", 0)


def test_a_table_cannot_be_shuffled(tmp_path):
    (tmp_path / "shared.pyx").write_text(
        "from operant.engine.draws cimport shuffle\ndef mix(const int[::1] table):\n    shuffle(NULL, &table[0], 4)\n"
    )
    with pytest.raises(operant.CompileError, match="read-only|const"):
        operant.load(tmp_path / "shared.pyx")
