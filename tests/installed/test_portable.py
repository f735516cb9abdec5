"""The portable x86-64 wheel, after auditwheel, in a clean environment that has no compiler."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest

from operant import _guard

from support import ROOT

HAS_AVX512 = not _guard.missing_instruction_sets(["AVX512F", "AVX512BW", "AVX512VL"], _guard.feature_words())
RUNNABLE = ["avx2", "avx512"] if HAS_AVX512 else ["avx2"]
FAMILIES = [
    *("CartPole-v1", "operant/Taxi-v4", "MiniGrid-DoorKey-5x5-v0", "MPE-SimpleSpread-v4", "TicTacToe-v3"),
    *("PursuitEvasion-v1", "HeatSeeker-v0"),
]
LOADED = """
    import importlib, pkgutil, sys, operant
    for module in pkgutil.walk_packages(operant.__path__, "operant."):
        if module.module_finder.find_spec(module.name).origin.endswith(".so"):
            print(module.name, importlib.import_module(module.name).__file__)
"""


def under_qemu(portable, cpu, *arguments, **options):
    qemu = shutil.which("qemu-x86_64") or pytest.skip("needs QEMU, to play another CPU")
    return portable.run(qemu, "-cpu", cpu, portable.folder / "env/bin/python", *arguments, **options)


def test_it_is_one_manylinux_wheel_with_every_module_twice(portable):
    assert re.search(r"manylinux_\d+_\d+_x86_64\.whl$", portable.wheel.name)
    names = zipfile.ZipFile(portable.wheel).namelist()
    modules = {name.removesuffix(".pyx") for name in names if name.endswith(".pyx")} | {"operant/_cyutility"}
    assert {name.partition(".")[0] for name in names if ".avx512.cpython-" in name} == modules
    usual = {name.partition(".")[0] for name in names if re.match(r"[\w/]+\.cpython-", name)}
    assert usual == modules | {"operant/_cpu"}
    assert any("libgomp" in name for name in names)


def test_each_variant_holds_its_own_instructions(portable):
    def registers(pattern):
        code = subprocess.check_output(["objdump", "-d", *portable.package.glob(pattern)], text=True)
        return set(re.findall(r"%([yz]mm)\d", code))

    for module in "classic/cartpole", "engine/_runtime/tiles", "learning/_network/layers":
        assert registers(f"{module}.cpython-*.so") == {"ymm"}
        assert "zmm" in registers(f"{module}.avx512.*.so")
    assert registers("_cpu.*.so") == set()


@pytest.mark.parametrize("wanted", ["", *RUNNABLE])
def test_every_module_comes_from_the_chosen_variant(portable, wanted):
    isa = wanted or RUNNABLE[-1]
    files = dict(line.split() for line in portable.python(LOADED, OPERANT_ISA=wanted).stdout.splitlines())
    del files["operant._cpu"]
    assert len(files) == len(list(portable.package.rglob("*.pyx"))) + 1
    assert {".avx512." in file for file in files.values()} == {isa == "avx512"}
    reason = "as OPERANT_ISA asks" if wanted else "the best for this CPU"
    assert re.search(rf"^ISA +{isa}, {reason}$", portable.operant("info", OPERANT_ISA=wanted).stdout, re.M)


@pytest.mark.parametrize("isa", RUNNABLE)
def test_each_variant_gives_the_pinned_bits(portable, isa):
    code = """
        import json, operant, policies, support
        print(json.dumps({name: support.trajectory_hash(name, threads=2) for name in operant.list_envs()}))
        print(json.dumps({name: policies.weights_hash(name, 2) for name in policies.PINNED_RUNS}))
    """
    found = map(json.loads, portable.python(code, OPERANT_ISA=isa).stdout.splitlines())
    pinned = [json.loads((ROOT / f"tests/data/{name}.json").read_text()) for name in ("trajectories", "weights")]
    assert list(found) == pinned


def test_a_cpu_without_avx512_gets_avx2(portable):
    code = "import operant, support; print(operant._guard.ISA, support.trajectory_hash('CartPole-v1'))"
    pinned = json.loads((ROOT / "tests/data/trajectories.json").read_text())["operant/CartPole-v1"]
    assert under_qemu(portable, "Haswell", "-c", code).stdout.split() == ["avx2", pinned]
    refused = under_qemu(portable, "Haswell", "-c", code, check=False, OPERANT_ISA="avx512")
    assert "ImportError: OPERANT_ISA is 'avx512', but this CPU lacks AVX512" in refused.stderr


def test_a_cpu_without_avx2_is_told_to_build_from_source(portable):
    refused = under_qemu(portable, "SandyBridge", "-c", "import operant", check=False)
    assert refused.returncode == 1
    assert re.search("ImportError: This Operant was built for another CPU.* lacks AVX2.* Build it here", refused.stderr)


def test_each_family_is_timed_without_a_compiler(portable):
    table = portable.operant("bench", "--seconds", "0.05").stdout
    assert len(re.findall(r"^\S+-v\d", table, re.M)) >= len(FAMILIES)


@pytest.mark.parametrize("env", FAMILIES)
def test_each_family_is_trained_without_a_compiler(portable, env, tmp_path):
    portable.operant("train", env, "--steps", "20000", cwd=tmp_path)
    assert len(list(tmp_path.glob("runs/**/policy*.safetensors"))) >= 1


def test_a_kernel_asks_for_a_compiler_and_then_builds_for_this_cpu(portable, tmp_path):
    portable.operant("new", "maze", cwd=tmp_path)
    refused = portable.operant("bench", "maze.pyx", cwd=tmp_path, check=False)
    assert refused.returncode and "needs a C compiler" in refused.stderr and "Traceback" not in refused.stderr

    # The engine has AVX2 code here, whatever the CPU.
    code = "import operant; print(operant.make(operant.load('maze.pyx').Maze, 8).reset()[0].shape)"
    assert portable.python(code, cwd=tmp_path, PATH=os.environ["PATH"], OPERANT_ISA="avx2").stdout == "(8, 6)\n"
    (binary,) = (portable.folder / "cache").glob("*maze*/*.so")
    assert (b'"AVX512F"' in binary.read_bytes()) == HAS_AVX512


def test_a_forked_child_trains_after_another_openmp_runtime_has_had_a_team(portable):
    """PyTorch loads its runtime globally, so a module that we load later would use that one, and not the wheel's."""
    code = """
        import ctypes, os, signal, operant
        operant.make("CartPole-v1", 8)
        theirs = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
        theirs.GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
        if os.fork() == 0:
            signal.alarm(60)
            import policies
            print(policies.weights_hash(next(iter(policies.PINNED_RUNS)), 2), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert portable.python(code).stdout.strip() in json.loads((ROOT / "tests/data/weights.json").read_text()).values()
