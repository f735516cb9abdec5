import pytest

import operant

from support import ROOT, python

pytestmark = pytest.mark.slow

KERNEL = str(ROOT / "examples/package/slider/kernel.pyx")


def test_it_has_the_engines_flags_and_the_users_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernel.pyx").write_text('include "constants.pxi"\n')
    (tmp_path / "constants.pxi").write_text("cdef const float DT = 0.1\n")
    module = operant.extension("maze.kernel", "kernel.pyx", libraries=["z"], extra_compile_args=["-DFAST"])
    assert {"-O3", "-ffp-contract=off", "-DFAST"} <= set(module.extra_compile_args)
    assert module.libraries == ["z"]
    assert {"kernel.pyx", "constants.pxi"} <= set(module.depends)


def test_one_process_builds_in_two_folders(tmp_path, monkeypatch):
    for folder in tmp_path / "first", tmp_path / "second":
        folder.mkdir()
        monkeypatch.chdir(folder)
        (folder / "kernel.pyx").write_text("cdef const float DT = 0.1\n")
        assert (folder / operant.extension("maze.kernel", "kernel.pyx").sources[0]).exists()


@pytest.mark.parametrize(
    ("name", "sources", "settings", "message"),
    [
        ("my maze", KERNEL, {}, "name looks like 'maze'"),
        ("maze", [], {}, "has one .pyx file"),
        ("maze", [KERNEL, KERNEL], {}, "has one .pyx file"),
        ("maze", KERNEL, {"libraries": "z"}, "this is libraries='z'"),
        ("maze", KERNEL, {"librarys": ["z"]}, "this is librarys="),
    ],
)
def test_bad_arguments(name, sources, settings, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.extension(name, sources, **settings)


def test_a_packaged_kernel_without_its_source_still_names_an_unassigned_view(tmp_path):
    (tmp_path / "kite.pyx").write_text(
        "from operant.engine.kernel cimport Kernel\n"
        "cdef class Kite(Kernel):\n"
        "    cdef float[::1] lift\n"
        "    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:\n"
        "        self.lift[start] = 1\n"
    )
    path = {"PYTHONPATH": str(ROOT)}
    build = "import operant, setuptools; setuptools.setup(ext_modules=[operant.extension('kite', 'kite.pyx')])"
    python(build, "build_ext", "--inplace", cwd=tmp_path, **path)
    (tmp_path / "kite.pyx").unlink()
    done = python("import kite, operant; operant.make(kite.Kite)", cwd=tmp_path, check=False, **path)
    assert "ConfigError: kite.pyx:5: Memoryview is not initialized: Kite uses self.lift" in done.stderr


def test_a_base_in_cpp_may_leave_its_views_to_subclasses_elsewhere(tmp_path):
    (tmp_path / "base.pxd").write_text(
        "from operant.engine.kernel cimport Kernel\ncdef class Base(Kernel):\n    cdef float[::1] push, wind\n"
    )
    (tmp_path / "base.pyx").write_text(
        "# distutils: language = c++\n"
        "cdef float gust(float[::1] wind, Py_ssize_t i) noexcept nogil:\n"
        "    return wind[i] if wind.shape[0] else 0\n"
        "cdef class Base(Kernel):\n"
        "    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:\n"
        "        self.reward[start] = self.push[start] + gust(self.wind, start)\n"
    )
    (tmp_path / "heir.pyx").write_text(
        "from base cimport Base\n"
        "import gymnasium, numpy\n"
        "cdef class Heir(Base):\n"
        "    def __init__(self, num_worlds):\n"
        "        super().__init__(num_worlds, gymnasium.spaces.Discrete(2))\n"
        "        self.state('x')\n"
        "    def before_step(self, live):\n"
        "        self.push = numpy.full(1, 3, 'f4')\n"
    )
    path = {"PYTHONPATH": str(ROOT), "OPERANT_CFLAGS": "-O0"}
    modules = "[operant.extension(name, f'{name}.pyx') for name in ('base', 'heir')]"
    build = f"import operant, setuptools; setuptools.setup(ext_modules={modules})"
    python(build, "build_ext", "--inplace", cwd=tmp_path, **path)
    play = "import heir, operant; envs = operant.make(heir.Heir); envs.reset(); print(envs.step([0])[1])"
    assert python(play, cwd=tmp_path, **path).stdout == "[3.]\n"
