"""Which loops are declared independent to the compiler. Each ``for`` line below says whether it should be."""

import re
from pathlib import Path

import pytest

import operant
from operant._build import translation
from operant._build.loop_hints import PRAGMA, add_hints
from operant._build.toolchain import detect_toolchain
from operant._utils.c_file import CFile
from operant.lattice import Field, Lattice, Line1D

pytestmark = pytest.mark.slow

FILES = {
    "base.pxd": """
from operant.engine.kernel cimport Kernel

cdef class Base(Kernel):
    cdef float[::1] x
    cdef void called_by_base(self, RANGE
""",
    "base.pyx": """
cdef class Base(Kernel):
    cdef void step(self, RANGE:
        self.called_by_base(start, stop)
        LOOP  # hinted

    cdef void called_by_base(self, RANGE:
        LOOP  # plain: any module may call it
""",
    "part.pxi": """
cdef class Included(Base):
    cdef void observe(self, RANGE:
        LOOP  # hinted
""",
    "cases.pyx": """
from cython.parallel cimport prange
from base cimport Base
include "part.pxi"

cdef void move(Py_ssize_t* bound) noexcept nogil:
    bound[0] += 1

cdef void put(float* values, int k) noexcept nogil:
    values[k] = 1

cdef inline void function(Base self, RANGE:
    LOOP  # plain

cdef class NoKernel:
    cdef float[::1] x

    cdef void step(self, RANGE:
        LOOP  # plain
        for i in range(3, stop - 1, 2):  # hinted  # operant: independent
            for k in range(stop):  # plain
                self.x[i] += k
        for i in prange(stop):  # plain: OpenMP's pragma must come last  # operant: independent
            self.x[i] = 0

cdef class Hooks(Included):
    cdef void reset(self, Py_ssize_t world) noexcept nogil:
        cdef Py_ssize_t start = 0, stop = 9
        LOOP  # plain
        self.also_in_reset(start, stop)

    cdef void step(self, RANGE:
        for k in range(3):  # plain
            LOOP  # hinted
        for i in range(start + 1, stop):  # plain
            self.x[i] = 0
        function(self, start, stop)
        self.helper(1, start, stop)
        self.virtual(stop=stop, start=start)
        self.also_in_reset(start, stop)
        self.other_range(start, stop)
        self.other_range(start, stop + 1)
        self.swapped(stop, start)
        self.called_by_base(start, stop)
        self.from_python(start, stop)

    cdef void derive(self, RANGE:
        LOOP  # hinted

    cdef inline void helper(self, int k, RANGE:
        self.deeper(start, stop)
        LOOP  # hinted

    cdef inline void deeper(self, RANGE:
        LOOP  # hinted

    cdef void virtual(self, RANGE:
        LOOP  # hinted

    cdef inline void also_in_reset(self, RANGE:
        LOOP  # plain

    cdef void other_range(self, RANGE:
        LOOP  # plain

    cdef inline void swapped(self, RANGE:
        LOOP  # plain

    cdef void never_called(self, RANGE:
        LOOP  # plain

    cdef void called_by_base(self, RANGE:
        LOOP  # plain

    cdef void from_python(self, RANGE:
        LOOP  # plain

    def run(self, Py_ssize_t start, Py_ssize_t stop):
        self.from_python(start, stop)
        LOOP  # plain

cdef class Changed(Base):
    cdef void step(self, RANGE:
        LOOP  # plain
        start += 1
        self.helper(start, stop)

    cdef void observe(self, RANGE:
        move(&stop)
        LOOP  # plain

    cdef void derive(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t start = 0
        LOOP  # plain

    cdef inline void helper(self, RANGE:
        LOOP  # plain

cdef class Scratch(Base):
    cdef void step(self, RANGE:
        (<float*>self.workspace(start))[0] = 1
        LOOP  # plain

    cdef void observe(self, RANGE:
        cdef float counts[8]
        for i in range(start, stop):  # plain
            counts[<int>self.x[i]] += 1
            self.x[i] = counts[0]

    cdef void derive(self, RANGE:
        cdef float parts[2][4]
        for i in range(start, stop):  # hinted: every world stores to the same elements
            for k in range(4):  # plain
                parts[0][k] = self.x[i]
                parts[0][3 - k] += 1
            self.x[i] = parts[0][<int>self.x[i]]

cdef class ScratchInCallee(Base):
    cdef void step(self, RANGE:
        cdef float counts[8]
        for i in range(start, stop):  # plain
            put(counts, <int>self.x[i])
""",
}


def expanded(text):
    text = text.replace("RANGE", "Py_ssize_t start, Py_ssize_t stop) noexcept nogil")
    return re.sub(r"( +)LOOP(.*)", r"\1for i in range(start, stop):\2\n\1    self.x[i] += 1", text)


@pytest.fixture(scope="module")
def c_texts(tmp_path_factory):
    folder, toolchain = tmp_path_factory.mktemp("loops"), detect_toolchain()
    for name, text in FILES.items():
        (folder / name).write_text(expanded(text))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        modules = [translation.make_extension(name, [f"{name}.pyx"], toolchain) for name in ("base", "cases")]
        translated = translation.translate(modules, toolchain, folder, ["."], quiet=True)
    return {module.name: (folder / module.sources[0]).read_text() for module in translated}


def test_only_loops_that_are_promised_to_be_independent_are_hinted(c_texts):
    hinted = set()
    for c_file in map(CFile, c_texts.values()):
        hinted |= {c_file.place(number) for number, line in enumerate(c_file.lines) if line == "#pragma GCC ivdep"}
    assert hinted == {
        (name, number)
        for name, text in FILES.items()
        for number, line in enumerate(expanded(text).split("\n"), 1)
        if "# hinted" in line
    }


def test_c_that_was_hinted_by_other_rules_is_put_right(c_texts):
    right = c_texts["cases"]
    everywhere = re.sub(r"(?m)^(?= +for \(__pyx_)", PRAGMA, right.replace(PRAGMA, ""))
    assert everywhere != right
    assert add_hints(everywhere, has_pxd=False) == right


def test_a_propagator_may_depend_on_earlier_cells(tmp_path):
    (tmp_path / "downstream.pyx").write_text("""
from operant.lattice.propagator cimport Propagator, Tick

cdef class Downstream(Propagator):
    cdef Py_ssize_t reach

    def __init__(self, reach):
        super().__init__(writes=[("water", "Incremental")], can_fail=False)
        self.reach = reach

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef float* water = tick.writes[0]
        cdef Py_ssize_t start = self.reach, stop = tick.cells
        for c in range(start, stop):
            water[c] += water[c - start]
""")
    river = Lattice(
        Line1D(100), [Field("water", initial=1.0)], [operant.load(tmp_path / "downstream.pyx").Downstream(2)]
    )
    engine = operant.BatchedEngine.from_env(river, 1)
    engine.step_all(None)
    assert engine.field("water")[0].tolist() == [1 + cell // 2 for cell in range(100)]


def test_self_is_restricted_except_where_python_can_reach_the_kernel(tmp_path):
    (tmp_path / "swapper.pyx").write_text("""
from operant.engine.kernel cimport Kernel
from gymnasium.spaces import Discrete

cdef class Swapper(Kernel):
    cdef public int gain
    cdef public object callback
    cdef int[::1] total

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2), calls_python=True)
        self.total = self.state("total", "int32")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.total[i] = 0

    cdef void call(self) noexcept with gil:
        self.callback()

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            before = self.gain
            self.call()
            self.total[i] += self.gain - before
""")
    toolchain = detect_toolchain()
    source = translation.make_extension("swapper", [str(tmp_path / "swapper.pyx")], toolchain)
    (extension,) = translation.translate([source], toolchain, tmp_path)
    c_file = CFile(Path(extension.sources[0]).read_text())
    methods = [name for name in c_file.functions if c_file.class_name(name) == "Swapper"]
    restricted = {
        c_file.method_name(name): "__restrict" in c_file.lines[c_file.functions[name].start] for name in methods
    }
    assert restricted == {"reset": True, "call": False, "step": False}


def test_a_kernel_may_reach_its_own_attributes_by_other_ways(tmp_path):
    (tmp_path / "aliases.pyx").write_text("""
from operant.engine.kernel cimport Kernel

ctypedef struct Shelf:
    int slots[2]

cdef class Aliased(Kernel):
    cdef int pair[2]
    cdef int single, count
    cdef Shelf shelf
    cdef int* to_pair
    cdef int* to_single
    cdef int* to_shelf
    cdef Aliased same
    cdef int[:, ::1] seen

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.seen, self.same = self.state("seen", "int32", 4), self
        self.to_pair, self.to_single, self.to_shelf = self.pair, &self.single, self.shelf.slots

    cdef int through_array(self) noexcept nogil:
        before = self.pair[0]
        self.to_pair[0] += 1
        return self.pair[0] - before

    cdef int through_address(self) noexcept nogil:
        before = self.single
        self.to_single[0] += 1
        return self.single - before

    cdef int through_struct(self) noexcept nogil:
        before = self.shelf.slots[0]
        self.to_shelf[0] += 1
        return self.shelf.slots[0] - before

    cdef int through_reference(self) noexcept nogil:
        before = self.count
        self.same.count += 1
        return self.count - before

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.seen[0, start], self.seen[1, start] = self.through_array(), self.through_address()
        self.seen[2, start], self.seen[3, start] = self.through_struct(), self.through_reference()
""")
    engine = operant.BatchedEngine.from_env(operant.load(tmp_path / "aliases.pyx").Aliased, 1)
    engine.step_all(None)
    assert engine.field("seen").tolist() == [[1, 1, 1, 1]]
