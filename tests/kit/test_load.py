import codecs
import multiprocessing
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import operant
from operant.kit._compiling import cache
from operant.kit._compiling.sources import Sources
from operant.kit._compiling.variant import Variant

from support import ROOT, python, trajectory_hash

SOURCE = """\
from operant.engine.kernel cimport Kernel
from gymnasium.spaces import Discrete

cdef const float PAY = 1


cdef class Payer(Kernel):
    cdef float[::1] x

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))
        self.x = self.state("x")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i] = self.uniform(i, 0, 1)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.reward[i] = PAY
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "payer.pyx").write_text(SOURCE)
    return tmp_path / "payer.pyx"


def pay(kernel):
    envs = operant.make(kernel, 3) if isinstance(kernel, type) else kernel
    envs.reset()
    return envs.step([0, 1, 0])[1][0]


@pytest.mark.slow
def test_an_edit_gives_new_code_and_old_environments_keep_theirs(path):
    first = operant.load(path)
    old = operant.make(first.Payer, 3)
    assert operant.load(str(path)) is first
    path.write_text(SOURCE.replace("PAY = 1", "PAY = 2"))
    assert (pay(operant.load(path).Payer), pay(old)) == (2, 1)
    path.write_text(SOURCE)
    assert pay(operant.load(path).Payer) == 1


def test_a_module_keeps_the_text_that_it_was_compiled_from(path):
    module = operant.load(path)
    path.write_text("edited")
    assert module.__operant_source__ == SOURCE


@pytest.mark.slow
def test_an_edit_to_a_header_behind_a_pxd_behind_an_include_is_seen(path):
    path.write_text(SOURCE.replace("cdef const float PAY = 1", 'include "parts/pay.pxi"'))
    (path.parent / "parts").mkdir()
    (path.parent / "parts/pay.pxi").write_text("from rates cimport PAY\n")
    (path.parent / "rates.pxd").write_text('cdef extern from "rates.h":\n    float PAY\n')
    for value in 3, 4:
        (path.parent / "rates.h").write_text(f"#define PAY {value}\n")
        assert pay(operant.load(path).Payer) == value


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-I{}", "-isystem {}", "-Ideep"])
def test_an_edit_to_a_header_that_a_flag_leads_to_is_seen(path, flag):
    (folder := path.parent / "deep").mkdir()
    header = f"# distutils: extra_compile_args = {flag.format(folder)}\n"
    path.write_text(header + 'cdef extern from "rate.h":\n    int RATE\nrate = RATE\n')
    for value in 3, 4:
        (folder / "rate.h").write_text(f"#define RATE {value}\n")
        assert operant.load(path).rate == value


@pytest.mark.slow
def test_a_rebuilt_object_file_is_seen(path):
    source, built = path.with_name("rate.c"), path.with_name("rate.o")
    path.write_text(f"# distutils: extra_objects = {built}\ncdef extern int rate()\nvalue = rate()\n")
    for value in 3, 4:
        source.write_text(f"int rate(void) {{ return {value}; }}\n")
        subprocess.run(["cc", "-fPIC", "-c", source, "-o", built], check=True)
        assert operant.load(path).value == value


@pytest.mark.slow
def test_flags_are_part_of_the_key(path, monkeypatch):
    path.write_text(SOURCE.replace("cdef const float PAY = 1", "cdef extern from *:\n    float PAY"))
    for value in 5, 6:
        monkeypatch.setenv("OPERANT_CFLAGS", f"-DPAY={value}")
        assert pay(operant.load(path).Payer) == value


@pytest.mark.slow
def test_processes_that_load_at_once_compile_once_and_a_damaged_build_is_replaced(path, tmp_path, monkeypatch):
    monkeypatch.setenv("OPERANT_CACHE_DIR", str(tmp_path / "cache"))
    code = """if True:
        import operant, sys
        from operant.kit._compiling import cache
        compile_sources = cache.compile_sources
        cache.compile_sources = lambda *given: print("compiled") or compile_sources(*given)
        print(operant.make(operant.load(sys.argv[1]).Payer, 7).num_envs)
    """
    command = [sys.executable, "-c", code, path]
    children = [subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert sorted(child.communicate()[0] for child in children) == ["7\n"] * 3 + ["compiled\n7\n"]
    (binary,) = (tmp_path / "cache").glob("*/*.so")
    binary.write_bytes(binary.read_bytes()[:5000])
    assert python(code, path).stdout == "compiled\n7\n"


@pytest.mark.slow
def test_a_kernel_and_a_running_environment_reach_a_spawned_worker_without_their_file(path):
    kernel = operant.load(path).Payer
    envs = operant.make(kernel, 3, seed=0)
    envs.reset()
    path.unlink()
    assert pickle.loads(pickle.dumps(kernel)) is kernel
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(trajectory_hash, kernel).result() == trajectory_hash(kernel)
        np.testing.assert_array_equal(pool.submit(type(envs).reset, envs).result()[0], envs.reset()[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("self.reward[i] = PAY", "self.reward[i] = (PAY", "payer.pyx:"),
        ("self.reward[i] = PAY", "self.reward[i] = self.y[i]", "payer.pyx:19: "),
        ("self.reward[i] = PAY", "self.reward[i] = self.y[i]", "missing from the class's `cdef` lines"),
        ("stop) noexcept nogil", "stop)", "first line must be exactly"),
        ("cdef const float PAY = 1", "cdef extern from *:\n    float PAY", "payer.pyx:20: "),
    ],
)
def test_a_compile_error_shows_the_line(path, old, new, words):
    path.write_text(SOURCE.replace(old, new))
    with pytest.raises(operant.CompileError) as caught:
        operant.load(path)
    assert words in str(caught.value)
    assert "module.c" not in str(caught.value)


@pytest.mark.slow
def test_a_missing_compiler(path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(operant.CompileError, match="'no-such-cc' was not found. Install GCC or Clang"):
        operant.load(path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["my wörlds [1]/2 fast-é.pyx", "迷路/$(class); 'x'.pyx"])
def test_odd_names_with_a_byte_order_mark_and_windows_line_ends(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir()
    path.write_bytes(codecs.BOM_UTF8 + f"# Größe\n{SOURCE}".replace("\n", "\r\n").encode())
    assert pay(operant.load(path).Payer) == 1


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_costs_a_warning(path, monkeypatch):
    monkeypatch.setenv("OPERANT_CACHE_DIR", str(path / "cache"))  # under a file, which stops even root
    with pytest.warns(UserWarning, match="Set OPERANT_CACHE_DIR"):
        assert pay(operant.load(path).Payer) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *(f"_build/{name}.py" for name in ("toolchain", "translation", "drawn_resets", "loop_hints")),
        *("_utils/c_file.py", "kit/_compiling/worker.py"),
    ],
)
def test_a_change_to_the_build_tools_means_a_new_build(path, tmp_path, monkeypatch, name):
    package = tmp_path / "operant"
    shutil.copytree(cache.PACKAGE, package, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    monkeypatch.setattr(cache, "PACKAGE", package)
    sources = Sources.read(path)
    before = cache.build_key(sources, Variant())
    (package / name).write_text("edited")
    assert cache.build_key(sources, Variant()) != before


@pytest.mark.slow
def test_a_read_only_cache_is_still_read(path, monkeypatch):
    module = operant.load(path)
    monkeypatch.setattr(cache, "_writable", lambda folder: False)
    assert operant.load(path) is module


def test_what_is_no_source_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing.pyx"):
        operant.load(tmp_path / "nothing.pyx")
    (tmp_path / "folder.pyx").mkdir()
    with (tmp_path / "huge.pyx").open("wb") as file:
        file.truncate(2**30)
    for name, words in ("a.py", "ends in .pyx"), ("folder.pyx", "ordinary file"), ("huge.pyx", "16 MiB"):
        with pytest.raises(operant.ConfigError, match=words):
            operant.load(tmp_path / name)
    with pytest.raises(operant.ConfigError, match="path of a .pyx file, but got None"):
        operant.load(None)


@pytest.mark.slow
def test_a_copy_of_cartpole_is_cartpole(tmp_path):
    source = (ROOT / "operant/classic/cartpole.pyx").read_text()
    (tmp_path / "mine.pyx").write_text(source.rpartition("\nregister(")[0])
    assert trajectory_hash(operant.load(tmp_path / "mine.pyx").CartPole) == trajectory_hash("CartPole-v1")
