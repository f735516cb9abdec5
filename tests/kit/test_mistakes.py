"""What `load` and `make` say of the slips that a Python programmer makes."""

import pytest
from gymnasium.spaces import Discrete

import operant
from operant.kit._compiling import compiler
from operant.kit._compiling.cache import cached_build
from operant.kit._compiling.sources import Sources

from support import ROOT, line_of

pytestmark = pytest.mark.slow

PATH = ROOT / "tests/kernels/slips.pyx"

HEAD = """\
from operant.engine.kernel cimport Kernel
from operant.engine.maths32 import cos
import math, random
import numpy as np
SPEED = 2.0
MOVES = [1, -1]
MOST = 20
DOWN, OPEN, UP = 0, 1, 2
cdef int loose(float x, k) noexcept nogil:
    return 0
cdef float needs_gil(float x):
    return x
def in_python(x):
    return x
cdef untyped(x) nogil:
    pass
cdef float two(float x) noexcept nogil:
    return x, x
cdef const float PI = np.pi
cdef class Slips(Kernel):
    cdef float[::1] x, table
    cdef float[:, ::1] pair
    cdef int[::1] n
    cdef void reset(self, int i) noexcept nogil:
        pass
    cdef void observe(self, Py_ssize_t i) noexcept nogil:
        pass
    cdef float normal(self) noexcept nogil:
        return 0
    def declare(self):
        self.table = self.table("t", [1])
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i = start
        cdef float[3] weights
        cdef float[start] sized
"""
IN_HEAD = {
    "cdef const float PI = np.pi": "Leave out `const`",
    "cdef void reset(self, int i) noexcept nogil:": "`cdef void reset(self, Py_ssize_t i) noexcept nogil:`",
    "cdef void observe(self, Py_ssize_t i) noexcept nogil:": "observe(self, Py_ssize_t start, Py_ssize_t stop)",
    "cdef float normal(self) noexcept nogil:": "Rename yours",
    'self.table = self.table("t", [1])': "`self.table` is a method of Kernel",
    "cdef float[start] sized": "fixed when it is compiled",
    "cdef untyped(x) nogil:": "a C type for its result",
    "return x, x": "`cdef inline (float, float) name",
}
IN_STEP = {
    "print(self.x[i])": "cimport printf",
    "a = [1, 2, 3]": "A list is a Python object",
    "b = {1: 2}": "A dict or a set",
    "c = object()": "cannot use Python objects",
    "self.x[i] = needs_gil(1)": "End the declaration of `needs_gil` with `noexcept nogil:`",
    "self.x[i] = in_python(1)": "`in_python` is a Python function",
    "self.x[i] = math.exp(1)": "maths32 cimport exp`",
    "self.x[i] = math.tan(1)": "`from libc.math cimport tan`",
    "left, right = self.pair[:, i]": "cannot be unpacked",
    "self.truncated[i] = 1": "Pass `max_episode_steps`",
    "self.done[i] = 1": "set `self.terminated[i]`",
    "self.n[i] = self.num_envs": "`for i in range(start, stop)`",
    "self.x[i] = np.clip(self.x[i], 0, 1)": "NumPy cannot run",
    "self.x[i] = random.random()": "`self.uniform(i, 0, 1)`",
    "self.n[i] = np.random.poisson(2)": "draws cimport poisson`",
    "self.n[i] = self.binomial(i, 2, 0.5)": "`binomial(self.stream(i), ...)`",
    "self.x[i] = gamma(self.stream(i), 2, 1)": "draws cimport gamma`",
    "self.n[i] = MOST": "`cdef enum: MOST",
    "self.n[i] = OPEN": "`cdef enum: OPEN",
    "self.n[i] = len(weights)": "Keep a C array's size",
    "self.x[i] = self.x[:i].sum()": "has no `sum` method",
    "self.n[i] = loose(1, i)": "The argument `k` of `loose` has no C type",
    "self.x[i] = sin(1)": "maths32 cimport sin`",
    "self.x[i] = cos(1)": "maths32 cimport cos`",
    "self.x[i] = self.speed[i]": "`cdef float[::1] speed`",
    "self.x[i] = SPEED": "`cdef const float SPEED",
    "self.x[i] = MOVES[i]": "`cdef int[2] MOVES",
    "self.x[i] = round(self.x[i])": "Python's `round`",
    "for d in (1, 2): self.x[i] += d": "can loop only over a `range`",
    "self.n[i] = self.x[i]": "Write `<int>x`",
    "self.x += 1": "an index for each axis",
    "self.x[i] = self.uniform(0, 1)": "`self.uniform` takes the world's index first",
    "return self.x[i]": "A hook returns nothing",
}


def complaints(folder, lines):
    """What the error says of each line that it quotes."""
    (folder / "slips.pyx").write_text(lines)
    with pytest.raises(operant.CompileError) as caught:
        operant.load(folder / "slips.pyx")
    return {part.split("\n")[1].strip(): part for part in str(caught.value).split("\n\n")[1:] if "\n" in part}


def test_each_slip_has_its_own_hint(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "_MAX_ERRORS", 100)
    said = complaints(tmp_path, HEAD + "".join(f"        {line}\n" for line in IN_STEP))
    for line, cure in (IN_HEAD | IN_STEP).items():
        assert said[line].startswith(f"{tmp_path}/slips.pyx:{line_of(tmp_path / 'slips.pyx', line)}: ")
        assert cure in said[line]
    assert [line for line in said if line in IN_STEP] == list(IN_STEP)


def test_one_slip_on_many_lines_does_not_hide_another(tmp_path):
    lines = [f"self.x[i] = np.random.rand() + {k}" for k in range(30)] + ["self.x[i] = self.speed[i]"]
    said = complaints(tmp_path, HEAD + "".join(f"        {line}\n" for line in lines))
    assert [line for line in lines if line in said] == [lines[0], lines[-1]]
    assert "`self.uniform(i, 0, 1)`" in said[lines[0]]


CIMPORT = "from operant.engine.kernel cimport Kernel"
SOUND = f"""\
{CIMPORT}
from operant.engine.maths32 cimport sqrt
cdef class Sound(Kernel):
    cdef float[::1] x
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef bint far
        for i in range(start, stop):
            distance = sqrt(self.x[i])
            self.reward[i] = 2 * distance
"""


@pytest.mark.parametrize(
    ("right", "wrong", "number", "cure"),
    [
        (CIMPORT, "from operant import Kernel", 3, CIMPORT),
        (CIMPORT, "from operant cimport Kernel", 1, CIMPORT),
        ("maths32", "math32", 2, "found no such module"),
        ("cimport sqrt", "cimport sqrt, pi", 2, "maths32 has sin, cos"),
        ("cimport sqrt", "cimport sin", 8, "maths32 cimport sqrt`"),
        ("cdef class", "class", 4, "Write `cdef class Sound(Kernel):`"),
        (" noexcept nogil", "", 5, "Py_ssize_t stop) noexcept nogil:`"),
        ("bint", "bool", 5, "`bint`"),
        ("2 * distance", "self.x * distance", 9, "an index for each axis"),
        ("[::1] x", "[::1] x, reward", 4, "Kernel already has `reward`"),
    ],
)
def test_one_slip_gets_one_complaint(tmp_path, right, wrong, number, cure):
    (tmp_path / "slip.pyx").write_text(SOUND.replace(right, wrong))
    with pytest.raises(operant.CompileError) as caught:
        operant.load(tmp_path / "slip.pyx")
    (said,) = [part for part in str(caught.value).split("\n\n")[1:] if not part.startswith("Further lines")]
    assert said.startswith(f"{tmp_path}/slip.pyx:{number}: ") and cure in said


def test_cdef_does_not_unpack(tmp_path):
    (said,) = complaints(tmp_path, "cdef const int DOWN, OPEN, UP = 0, 1, 2\n").values()
    assert "Give each name its own value" in said


@pytest.mark.parametrize(
    ("line", "cure"),
    [("x[0] %= 2", "`x[i] = x[i] % y`"), ("x[0] **= 2", "`x[i] = x[i] ** y`"), ("cdef int n", "top of the function")],
)
def test_slips_that_other_stages_find(tmp_path, line, cure):
    assert cure in complaints(tmp_path, f"def run(float[::1] x):\n    if x[0]:\n        {line}\n")[line]


@pytest.fixture(scope="module")
def slips():
    return operant.load(PATH)


def at(text):
    return f"slips.pyx:{line_of(PATH, text)}: "


def after_a_step(envs):
    envs.reset()
    return envs.step([0] * envs.num_envs)[0][0, 0]


@pytest.mark.parametrize(
    ("slip", "line", "kind", "cure"),
    [
        (
            "dtype",
            'self.state("wide")',
            operant.ConfigError,
            "Declare it as `float`, or give the array `dtype=np.float64`",
        ),
        ("dimensions", 'self.state("line"', operant.ConfigError, "Declare the memoryview with `[:, ::1]`"),
        ("contiguity", 'self.state("pair"', operant.ConfigError, "write `:` in its place"),
        ("const", 'self.table("pay"', operant.ConfigError, "Declare its memoryview `const`"),
        ("attribute", "self.size = 3", AttributeError, "`cdef int size`"),
        ("scalar", 'self.parameter("gust"', TypeError, "Declare it as a memoryview"),
        ("space", "self.observation_space = None", AttributeError, "`self.observes(...)`"),
    ],
)
def test_a_wrong_declaration(slips, slip, line, kind, cure):
    with pytest.raises(kind) as caught:
        operant.make(slips.Mistyped, 4, slip=slip)
    assert str(caught.value).startswith(at(line))
    assert line in str(caught.value)
    assert cure in str(caught.value)


def test_a_starting_value_in_place_of_a_dtype(slips):
    with pytest.raises(TypeError, match=r"dtype of height must be a NumPy dtype, but is 0.5.* value in `reset`"):
        operant.make(slips.Mistyped, 4, slip="start")


def test_a_list_of_observed_names(slips):
    with pytest.raises(operant.ObserveError, match=r"this is \['x'\]. Pass each name on its own"):
        operant.make(slips.Mistyped, 4, slip="list")


def test_hooks_that_would_never_run(slips):
    class Observer(slips.Walker):
        def observe(self, start, stop):
            pass

    class Unobserved(slips.Helpful):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            self.output("double")

    for kernel, message in [
        (Unobserved, "Unobserved.observe is written with `def`"),
        (slips.Base, "Base has no step hook"),
        (slips.DefStep, at("# a Python step") + "DefStep.step is written with `def`.*`cdef void step"),
        (slips.DefReset, "DefReset.reset is written with `def`.*`cdef void reset"),
        (Observer, r"test_mistakes.py:\d+: Observer.observe is written with `def`"),
    ]:
        with pytest.raises(operant.ConfigError, match=message):
            operant.make(kernel)


def test_callbacks_may_stand_in_for_hooks_and_use_their_names(slips):
    class InPython(operant.Kernel):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, Discrete(2))
            self.state("x")

        def step(self, start, stop):
            self.view("x")[start:stop] += 3

        def after_step(self, live):
            self.step(0, len(live))

    assert after_a_step(operant.make(InPython)) == 3
    assert after_a_step(operant.make(slips.OwnDerive)) == 6


def test_what_only_looks_like_a_slip_is_made(slips):
    assert after_a_step(operant.make(slips.Helpful)) == after_a_step(operant.make(slips.Sparse)) == 1
    assert slips.doubled(1.5) == 3


def test_make_refuses_a_view_that_a_hook_is_sure_to_use(slips):
    class Heir(slips.Forgot):
        pass

    for kernel, line in (slips.Forgot, "# never"), (Heir, "# never"), (slips.ForgotBehindPointer, "&self.speed"):
        with pytest.raises(operant.ConfigError, match=at(line) + ".* uses self.speed, which has no array"):
            operant.make(kernel)
    assert after_a_step(operant.make(slips.ForgotAndOverrode)) == 1


@pytest.mark.parametrize("threads", [1, 2])
def test_a_view_that_is_used_under_a_condition_is_missed_only_when_it_is_reached(slips, threads):
    assert after_a_step(operant.make(slips.Windy)) == 1
    assert after_a_step(operant.make(slips.Windy, blows=True, declared=True)) == 3
    envs = operant.make(slips.Windy, 1024, threads=threads, blows=True)
    with pytest.raises(operant.ConfigError, match=at("# only sometimes") + ".* uses self.wind"):
        after_a_step(envs)
    with pytest.raises(operant.ConfigError, match="uses self.wind"):
        slips.Windy(1).render(0)


def test_a_callback_may_assign_a_view(slips):
    class Pushing(slips.Late):
        def before_step(self, live):
            self.pushes = True
            super().before_step(live)

    assert after_a_step(operant.make(Pushing)) == 1
    with pytest.raises(operant.ConfigError, match="uses self.push"):
        after_a_step(operant.make(slips.Late))


def test_the_guards_leave_loops_vectorized_and_take_no_gil(monkeypatch):
    monkeypatch.setenv("OPERANT_BOUNDS_CHECKS", "0")
    classes = cached_build(Sources.read(PATH)).classes
    for name in "Windy", "Late":
        assert [loop["vectorized"] for loop in classes[name]["loops"]] == [True]
        assert not classes[name]["gil"]
