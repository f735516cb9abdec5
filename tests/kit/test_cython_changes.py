"""A Cython whose C or private names have changed stops the build, and never gives a slower or unguarded one."""

import re
import tomllib
from types import SimpleNamespace

import Cython
import pytest

import operant
from operant._build import cython_sample, loop_hints, translation
from operant._build.toolchain import detect_toolchain
from operant._utils.c_file import SUPPORTED_CYTHON, UnknownCythonError
from operant.kit._compiling.passes import pipeline, trial

from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def toolchain():
    return detect_toolchain()


@pytest.fixture(scope="module")
def sample(toolchain, tmp_path_factory):
    return translation.sample_c(toolchain, tmp_path_factory.mktemp("sample"))


def test_every_declaration_has_the_same_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    example = tomllib.loads((ROOT / "examples/package/pyproject.toml").read_text())
    for declared in project["build-system"]["requires"], project["project"]["dependencies"]:
        assert SUPPORTED_CYTHON in declared
    assert SUPPORTED_CYTHON in example["build-system"]["requires"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("__pyx_t_", "__pyx_tmp"),
        ("__pyx_f_", "__pyx_fn_"),
        ("__pyx_vtabstruct_", "__pyx_methods_"),
        ("6kernel_Kernel", "6kernel_6Kernel"),
        ("# <<<<<<<<<<<<<<", "# <--"),
        ('/* "', '/* at "'),
    ],
)
def test_any_kernels_c_is_refused_in_another_shape(sample, old, new):
    with pytest.raises(UnknownCythonError, match=rf"Cython {Cython.__version__}: .*pip install"):
        loop_hints.add_hints(sample.replace(old, new), has_pxd=False)


@pytest.mark.parametrize(
    "pattern",
    ["_RANGE_CHANGED", "_WORKSPACE", "_LOCAL_ARRAY", "_INDEXED_STORE", "_SELF", "_STRUCT", "_MEMBER_ADDRESS"],
)
def test_the_sample_notices_a_pattern_that_no_longer_matches(sample, monkeypatch, pattern):
    monkeypatch.setattr(loop_hints, pattern, re.compile("(no)(thing)"))
    with pytest.raises(UnknownCythonError, match="a sample kernel gets"):
        cython_sample.check_hints(sample)


def test_an_untested_cython_is_tried_once(toolchain, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("OPERANT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cython_sample, "TESTED_VERSIONS", ())
    trial.try_untested_cython(toolchain)
    monkeypatch.setattr(translation, "sample_c", lambda *_: sample)  # which has no guards
    trial.try_untested_cython(toolchain)
    monkeypatch.setenv("OPERANT_CACHE_DIR", str(tmp_path / "other"))
    with pytest.raises(UnknownCythonError, match="lacks the test of a memoryview's index"):
        trial.try_untested_cython(toolchain)


@pytest.mark.parametrize(
    ("names", "message"), [({"Context": object}, "skipped the stages"), ({}, "has no attribute 'Context'")]
)
def test_a_private_name_that_has_changed_is_explained(toolchain, tmp_path, monkeypatch, names, message):
    monkeypatch.setattr(pipeline, "Main", SimpleNamespace(**names))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("operant.kit._compiling.extension.detect_toolchain", lambda: toolchain)
    monkeypatch.setattr(trial, "try_untested_cython", lambda toolchain: None)
    (tmp_path / "empty.pyx").write_text("x = 1")
    with pytest.raises(UnknownCythonError, match=message):
        operant.extension("empty", "empty.pyx")
