"""A plain pytest runs the quick tests. CI runs them all, and fails if one that it means to run is skipped."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT

TESTS = {
    "test_some.py": """
import os, pytest

def test_always(): ...

@pytest.mark.parametrize("size", [1, 2])
def test_sometimes(size):
    if size == 2 and os.environ["OUTCOME"] == "skip":
        pytest.skip("needs a learner")
""",
    "test_file.py": """
import os, pytest

if os.environ["OUTCOME"] == "skip":
    pytest.skip("needs a browser", allow_module_level=True)

def test_page(): ...
""",
}
RUNS = {
    "whole": ("pass", []),
    "skips": ("skip", []),
    "one case fewer": ("pass", ["--deselect=test_some.py::test_sometimes[2]"]),
    "one file fewer": ("pass", ["test_some.py"]),
    "empty": ("pass", ["-k", "nothing"]),
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for name, text in TESTS.items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        for name, (outcome, arguments) in RUNS.items():
            patch.setenv("OUTCOME", outcome)
            subprocess.run([sys.executable, "-m", "pytest", f"--junitxml={name}", *arguments], cwd=folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runs", "complaint"),
    [
        (["whole", "whole", "whole"], None),
        (["skips", "whole", "one file fewer"], None),
        (["skips", "one case fewer", "whole", "one file fewer"], None),
        (["one case fewer", "skips", "one file fewer", "whole"], "needs a browser"),
        (["skips", "one case fewer", "whole"], "test_sometimes[2] was skipped"),
        (["skips", "one file fewer", "whole"], "needs a browser"),
        (["whole", "skips", "one file fewer"], "needs a learner"),
        (["whole", "one file fewer", "skips"], "needs a learner"),
        (["whole", "one file fewer", "empty"], "no test passed"),
        (["whole", "one file fewer", "absent"], "absent"),
    ],
)
def test_only_what_another_run_passed_may_be_skipped(reports, runs, complaint):
    command = [sys.executable, ROOT / ".ci/check_skips.py", *runs]
    done = subprocess.run(command, cwd=reports, capture_output=True, text=True)
    assert done.returncode == bool(complaint)
    assert (complaint or "") in done.stderr


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^(.*pytest) +# install and test$", (ROOT / "README.md").read_text(), re.M)
    assert command in [line.strip() for line in (ROOT / ".ci/run").read_text().splitlines()]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A quick test and two slow ones, of which the last fails."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "tests/part").mkdir(parents=True)
    shutil.copy(ROOT / "pyproject.toml", folder)
    shutil.copy(ROOT / "tests/slow_tests.py", folder / "tests")
    (folder / "tests/conftest.py").write_text('pytest_plugins = ["slow_tests"]')
    slow = "import pytest\n@pytest.mark.slow\n"
    (folder / "tests/test_top.py").write_text(f"{slow}def test_long(): ...\ndef test_quick(): ...")
    (folder / "tests/part/test_part.py").write_text(f"{slow}def test_failing(): assert False")
    return folder


def run_pytest(folder, *arguments):
    """The names of the tests that ran, and how many it says that it left out."""
    command = [sys.executable, "-m", "pytest", "-rA", *arguments]
    environment = os.environ | {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout
    left_out = re.search(r"left out: (\d+)\. `pytest --slow`", output)
    return set(re.findall(r"^(?:PASSED|FAILED) \S+::test_(\w+)", output, re.M)), int(left_out[1]) if left_out else 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "ran", "left_out"),
    [
        ("", "quick", 2),
        ("tests", "quick", 2),
        (".", "quick", 2),
        ("--slow", "quick long failing", 0),
        ("-m slow", "long failing", 0),
        ("-k long", "long", 0),
        ("tests/part", "failing", 0),
        ("tests tests/part", "quick failing", 1),
        ("tests/test_top.py", "quick long", 0),
        ("tests/test_top.py::test_long", "long", 0),
    ],
)
def test_slow_tests_run_when_asked_for_or_named(project, arguments, ran, left_out):
    assert run_pytest(project, *arguments.split()) == (set(ran.split()), left_out)


@pytest.mark.slow
def test_a_slow_test_that_failed_is_run_again(project):
    run_pytest(project, "--slow")
    assert run_pytest(project, "--last-failed")[0] == {"failing"}
