"""The warnings about C's operators, and the functions that have Python's meaning."""

import itertools
import math
import operator
import pickle
import re
import warnings

import numpy as np
import pytest

import operant
from operant.kit._compiling.cache import cached_build
from operant.kit._compiling.sources import Sources

from support import ROOT, python

pytestmark = pytest.mark.slow

FOLDER = ROOT / "tests/kernels/operators"
PATH = FOLDER / "operators.pyx"
MARKED = {
    (path.name, number, found[1])
    for path in FOLDER.iterdir()
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if (found := re.search(r"# differs: (\S+)", line))
}


@pytest.fixture(scope="module")
def module():
    with warnings.catch_warnings(action="ignore", category=operant.ArithmeticWarning):
        return operant.load(PATH)


def test_exactly_the_lines_that_may_differ_are_found():
    found = cached_build(Sources.read(PATH)).arithmetic
    assert {(each.file, each.line, each.operator) for each in found} == MARKED
    assert all("# differs" in each.source for each in found)


def test_a_cached_load_warns_at_each_line_with_the_cure(module):
    with pytest.warns(operant.ArithmeticWarning) as caught:
        assert operant.load_kernel(f"{PATH}:Grid") is module.Grid
    assert {(each.filename, each.lineno) for each in caught} == {(str(FOLDER / f), line) for f, line, _ in MARKED}
    (division,) = (str(each.message) for each in caught if each.filename.endswith("shared.pxd"))
    assert re.match(r"shared.pxd:2: `/` of two integers .* `divide` .* `# operant: c-arithmetic`", division)


def test_a_worker_that_unpickles_is_quiet(module):
    code = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])).__name__)"
    done = python(code, pickle.dumps(module.Grid).hex())
    assert (done.stdout, done.stderr) == ("Grid\n", "")


def test_integers_are_as_in_python(module):
    edges = [0, 1, -1, 2, -2, 3, 7, -7, 10, 2**31 - 1, -(2**31), 2**53, 2**63 - 1, -(2**63) + 1, -(2**63)]
    drawn = np.random.default_rng(0).integers(-1000, 1000, 40).tolist()
    for a, b in itertools.product(edges + drawn, repeat=2):
        quotient, floored, rest, power = module.of_integers(a, b)
        if b and (a, b) != (-(2**63), -1):
            assert (floored, rest) == divmod(a, b)
            assert type(floored) is type(rest) is int
        if b and max(abs(a), abs(b)) <= 2**53:
            assert quotient == a / b
        if a and abs(a) <= 10 and abs(b) <= 10:
            assert power == a**b


def test_floats_are_as_in_python_down_to_the_sign_of_zero(module):
    edges = [0.0, -0.0, 0.1, -0.1, 1.0, -1.0, 2.5, -6.0, 1e-300, -1e-20, 1e300, 5e-324, math.inf, -math.inf, math.nan]
    drawn = np.random.default_rng(0).normal(0, 10, 40).tolist()
    operators = operator.truediv, operator.floordiv, operator.mod, operator.pow
    for a, b in itertools.product(edges + drawn, repeat=2):
        for ours, function in zip(module.of_floats(a, b), operators, strict=True):
            try:
                expected = float(function(a, b))
            except (ArithmeticError, TypeError):  # Python raises, or gives a complex number
                with np.errstate(all="ignore"):
                    expected = float(function(np.float64(a), np.float64(b)))
            assert repr(ours) == repr(expected), (function, a, b)


def test_what_would_trap_in_c_is_as_in_numpy(module):
    assert module.of_integers(-5, 0)[:3] == (-math.inf, 0, 0)
    assert module.of_integers(-(2**63), -1)[1:3] == (-(2**63), 0)


def test_arguments_of_any_types_lose_nothing(module):
    n, x, u, i = -7, -2.5, 2, 9
    expected = (n - 1) % 4 + n // u + i % n, x % 2, n % 2.5, x // n, n // x, x % x
    assert module.of_mixed(n, x, u, i) == expected


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.pyx")), ids=lambda path: path.stem)
def test_the_examples_load_quietly(path):
    assert cached_build(Sources.read(path)).arithmetic == []
