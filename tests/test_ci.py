"""CI fails if a test that it means to run is skipped."""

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
        for name, (outcome, arguments) in RUNS.items():
            patch.setenv("OUTCOME", outcome)
            subprocess.run([sys.executable, "-m", "pytest", f"--junitxml={name}", *arguments], cwd=folder)
    return folder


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
