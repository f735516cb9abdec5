"""Install the last commit in several ways, each in a clean environment outside the checkout, and use it there.

    python scripts/try_installs.py [CASE ...]

Each case runs `operant bench`, compiles and checks a new .pyx file, and compares every environment's
trajectory with the pinned hashes. It needs git, a package index, and the Pythons and compilers on PATH. The cases
`3.14` and `free-threaded` get their Python from conda-forge, and need micromamba.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Case:
    python: str
    form: str  # sdist, wheel or git
    oldest: bool = False  # the lowest version of each dependency that we declare
    settings: dict[str, str] = field(default_factory=dict)
    conda: str | None = None  # the package of conda-forge that brings this Python
    tests: tuple[str, ...] = ()  # besides TESTS


TESTS = "released", "learning/test_weights.py", "vector/test_autoreset.py"

# What depends on the interpreter: reference counts, bytecode, annotations, the start of workers, and the GIL.
INTERPRETER_TESTS = (
    "test_gil.py",
    "adapters/test_starting.py",
    "adapters/test_workers.py",
    "vector/test_buffers.py",
    "vector/test_copies.py",
    "vector/test_promises.py",
    "evaluation/test_memory.py",
    "utils/test_fingerprint.py",
    "utils/test_signatures.py",
    "evaluation/test_provenance.py::test_a_result_names_its_model",
    "engine/test_snapshots.py::test_python_subclasses_and_arguments",
    "lattice/test_replay.py::test_a_log_tells_apart_functions_that_differ_only_in_a_slice",
)

CASES = {
    "oldest": Case("3.11", "wheel", oldest=True, settings={"CC": "gcc", "OPERANT_MARCH": "x86-64-v3"}),
    "clang": Case("3.12", "git", settings={"CC": "clang"}),
    "serial": Case("3.13", "sdist", settings={"CC": "gcc", "OPERANT_OPENMP": "0"}),
    "3.14": Case("3.14", "git", conda="python", tests=INTERPRETER_TESTS),
    # Safetensors has free-threaded wheels only from 0.9.0rc1, and building it takes Rust.
    "free-threaded": Case(
        "3.14",
        "git",
        settings={"PIP_ONLY_BINARY": "safetensors"},
        conda="python-freethreading",
        tests=INTERPRETER_TESTS,
    ),
}


def oldest_versions() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [requirement.partition(",")[0].replace(">=", "==") for requirement in project["dependencies"]]


def try_case(case: Case, folder: Path) -> None:
    environment = os.environ | case.settings | {"OPERANT_CACHE_DIR": str(folder / "cache")}
    environment.pop("PYTHONPATH", None)

    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, env=environment, check=True)

    python, operant = folder / "env/bin/python", folder / "env/bin/operant"
    if case.conda:
        channel = "--override-channels", "--channel=conda-forge"
        run("micromamba", "create", "-qy", "--prefix", folder / "env", *channel, f"{case.conda}={case.python}", "pip")
    else:
        run(f"python{case.python}", "-m", "venv", "env")
    run("git", "clone", "--quiet", ROOT, "clone")
    source: str | Path = f"git+{(folder / 'clone').as_uri()}"
    if case.form != "git":
        run(python, "-m", "pip", "install", "--quiet", "build")
        run(python, "-m", "build", "--quiet", f"--{case.form}", "--outdir", "dist", "clone")
        (source,) = folder.glob("dist/*")
    run(python, "-m", "pip", "install", "--quiet", source, "pytest", *(oldest_versions() if case.oldest else []))
    (folder / "clone/tests").rename(folder / "tests")

    run(operant, "info")
    run(operant, "bench", "CartPole-v1")
    run(operant, "new", "maze")
    run(operant, "check", "maze.pyx")
    run(operant, "train", "maze.pyx", "--steps", "100000")
    tests = [f"tests/{test}" for test in (*TESTS, *case.tests)]
    run(python, "-m", "pytest", "-q", "-o", "pythonpath=tests", "-o", "markers=slow", *tests)


def main() -> None:
    names = sys.argv[1:] or list(CASES)
    if unknown := set(names) - set(CASES):
        sys.exit(f"unknown cases {sorted(unknown)}; the choices are {', '.join(CASES)}")
    if (needy := [name for name in names if CASES[name].conda]) and not shutil.which("micromamba"):
        sys.exit(f"micromamba is not on PATH, and these cases get their Python with it: {', '.join(needy)}")
    for name in names:
        print(f"== {name}: {CASES[name]}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            try_case(CASES[name], Path(folder))


if __name__ == "__main__":
    main()
