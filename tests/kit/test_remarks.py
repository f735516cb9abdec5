import shutil

import pytest

from operant._guard import TOOLCHAIN, isa_of
from operant.kit._compiling.cache import cached_build
from operant.kit._compiling.remarks import describe_obstacle, describe_vectors
from operant.kit._compiling.sources import Sources

from support import ROOT, line_of

LOOPS = ROOT / "tests/kernels/loops.pyx"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(TOOLCHAIN["bounds_checks"], reason="bounds checks keep every loop scalar"),
]


def loops_of(path, module=None):
    return {name: found["loops"] for name, found in cached_build(Sources.read(path, module)).classes.items()}


@pytest.fixture(params=["gcc", "clang"])
def loops(request, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    monkeypatch.setenv("CC", request.param)
    return {name: found[0] for name, found in loops_of(LOOPS).items() if found}


def test_loops_are_traced_to_their_lines(loops):
    assert set(loops) == {"Clean", "Double", "Libm", "Exit", "Virtual", "Nested"}
    for name, loop in loops.items():
        assert (loop["file"], loop["line"]) == ("loops.pyx", line_of(LOOPS, f"# {name.lower()}"))
        assert loop["function"] == f"{name}.step"
        assert loop["vectorized"] == (name in ("Clean", "Double"))


def test_each_obstacle_is_named_with_its_remedy(loops):
    assert "at a time" in loops["Clean"]["verdict"] and loops["Clean"]["advice"] == ""
    assert f"converted to a double at loops.pyx:{line_of(LOOPS, '0.3 *')}," in loops["Double"]["advice"]
    assert f"library's sinf at loops.pyx:{line_of(LOOPS, 'sinf(x)')}" in loops["Libm"]["verdict"]
    assert "maths32" in loops["Libm"]["advice"]
    assert f"exits early at loops.pyx:{line_of(LOOPS, '> 100') + 1}" in loops["Exit"]["verdict"]
    assert "Declare halved with `cdef inline`" in loops["Virtual"]["advice"]
    assert f"contains the loop at loops.pyx:{line_of(LOOPS, 'while')}" in loops["Nested"]["verdict"]


@pytest.mark.parametrize(
    ("remarks", "verdict"),
    [
        (["loop vectorized using 16 byte vectors", "loop vectorized using 8 byte vectors"], "128 bits wide (4 float32"),
        (["loop vectorized using variable length vectors"], "scalable vectors"),
        (["vectorized loop (vectorization width: 4, interleaved count: 2)"], "4 at a time"),
        (["vectorized loop (vectorization width: vscale x 4, interleaved count: 2)"], "scalable vectors"),
    ],
    ids=["GCC NEON", "GCC SVE", "Clang NEON", "Clang SVE"],
)
def test_the_remarks_of_compilers_for_arm(remarks, verdict):
    assert verdict in describe_vectors(remarks)


def test_a_method_that_another_modules_hooks_may_call_is_read_too():
    found = cached_build(Sources.read(LOOPS)).classes["Overriding"]
    assert found["gil"] == [["pay", f"loops.pyx:{line_of(LOOPS, '# overrides')}"]]
    assert found["cimports"] == ["elsewhere"]


def test_bounds_checks_do_not_count_as_taking_the_gil():
    classes = cached_build(Sources.read(LOOPS), bounds_checks=True).classes
    assert classes["Clean"]["gil"] == []
    assert classes["Clean"]["loops"][0]["verdict"] == "not vectorized: it has bounds checks"


@pytest.mark.skipif(isa_of(TOOLCHAIN) in ("sse2", "baseline"), reason="needs vectors with a fused multiply-add")
@pytest.mark.parametrize("path", sorted((ROOT / "operant/classic").glob("[a-z]*.pyx")), ids=lambda path: path.stem)
def test_every_classic_loop_is_vectorized_in_float32(path):
    (loops,) = filter(None, loops_of(path, f"operant.classic.{path.stem}").values())  # its bases have none
    assert any(loop["function"].endswith((".step", "CartPole.move")) for loop in loops)
    assert [loop for loop in loops if not loop["vectorized"] or loop["advice"]] == []


@pytest.mark.parametrize(
    ("remark", "reason"),
    [
        ("not vectorized: not suitable for scatter store MEM[(int *)_19] = 0;", "it writes at an index that depends"),
        ("not vectorized: not suitable for gather load _5 = *_4;", "it reads at an index that depends"),
        ("not vectorized: control flow in loop.", "control flow in loop"),
        ("not vectorized: no vectype for stmt: _1 = *_2;", "the compiler has no vector form for one of its statements"),
        ("loop not vectorized", "the compiler gave no reason"),
    ],
)
def test_a_reason_has_none_of_the_compilers_notation(remark, reason):
    assert describe_obstacle([remark]).removesuffix(" on data") == reason
