"""Build the checkout for 64-bit Arm on an x86-64 Debian machine, and check its results under QEMU.

    python scripts/try_arm.py

It makes a root with Debian's arm64 Python, cross-compiles a wheel with setup.py and installs it there. It fails unless
the step loops and the matrix product use NEON, and every pinned trajectory and hash of trained weights holds, with one
thread and with two. Emulation says nothing about speed.

Run it with the Python in which the checkout is installed. What it makes is in build/arm, and is reused by the next run.
Afterwards `build/arm/python` is the emulated Python, so `build/arm/python -P -m pytest FILE` runs any other test.
"""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from operant._utils.c_file import CFile

CHECKOUT = Path(__file__).resolve().parent.parent
WORK = CHECKOUT / "build/arm"
ROOT = WORK / "root"
VERSION = sysconfig.get_python_version()
PYTHON = f"python{VERSION}"
SITE = ROOT / "usr/lib/python3/dist-packages"
SETTINGS = ROOT / "usr/lib" / PYTHON / "_sysconfigdata__aarch64-linux-gnu.py"

COMPILER, DISASSEMBLER, QEMU = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump", "qemu-aarch64-static"
TOOLS = "gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user-static"

# In these, every independent loop that `step` reaches must use NEON.
EVERY_STEP_LOOP = "classic/*", "mpe/*"
# These also look up tables or multiply 64-bit integers, which NEON cannot do. Each must have loops that use it.
SOME_LOOPS = "orbital/_physics/motion", "lattice/stencil", "lattice/_propagators/spatial", "minigrid/_view"

HASHES = """
import json, sys
sys.path.insert(0, "tests")
from policies import weights_hash
from support import ROOT, trajectory_hash

threads, wrong = int(sys.argv[1]), []
for kind, compute in ("weights", weights_hash), ("trajectories", trajectory_hash):
    pinned = json.loads((ROOT / f"tests/data/{kind}.json").read_text())
    differing = [name for name in pinned if compute(name, threads=threads) != pinned[name]]
    print(f"threads={threads}: {len(pinned) - len(differing)} of {len(pinned)} pinned {kind} are the same")
    wrong += differing
sys.exit(f"These differ: {', '.join(wrong)}" if wrong else 0)
"""


def run(*command: str | Path, **variables: str) -> str:
    """A command's output, which is shown only if it fails."""
    done = subprocess.run(
        command, cwd=CHECKOUT, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\n`{shlex.join(map(str, command))}` failed")
    return done.stdout


def write_program(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def check_machine() -> None:
    if not shutil.which("apt-get"):
        sys.exit("This needs Debian, from whose packages it takes an arm64 Python.")
    has_programs = all(map(shutil.which, (COMPILER, DISASSEMBLER, QEMU)))
    if not has_programs or not Path(run(COMPILER, "-print-file-name=crti.o").strip()).is_absolute():
        sys.exit(f"This needs a cross compiler, its C library and QEMU: apt-get install {TOOLS}")


def unpack_debian() -> None:
    """Installed through multiarch, these would conflict with the machine's own packages. So apt only downloads them."""
    state = WORK / "apt"
    for folder in "lists/partial", "archives/partial":
        (state / folder).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    (state / "apt.conf").write_text(
        "#clear APT::Architectures;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        'APT::Architecture "arm64"; APT::Architectures { "arm64"; };\n'
        f'Dir::State "{state}"; Dir::State::status "{state}/status"; Dir::Cache "{state}";\n'
    )
    apt = "apt-get", "-c", state / "apt.conf", "-qq"
    run(*apt, "update")
    if not run("apt-cache", "-c", state / "apt.conf", "search", "--names-only", f"^{PYTHON}$").strip():
        sys.exit(f"This machine's apt sources have no {PYTHON} for arm64. Run this with the version that Debian has.")
    packages = PYTHON, f"lib{PYTHON}-dev", "libgomp1", "libstdc++6"
    run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    for package in sorted(state.glob("archives/*.deb")):
        run("dpkg", "-x", package, ROOT)
    shutil.rmtree(state)
    # The compiler is not emulated, so it must be told where the headers are. They expect their target's part nearby.
    headers = ROOT / "usr/include" / PYTHON
    (headers / "aarch64-linux-gnu").symlink_to("../aarch64-linux-gnu")
    with SETTINGS.open("a") as file:
        file.write(f"\nbuild_time_vars.update(INCLUDEPY={str(headers)!r}, CONFINCLUDEPY={str(headers)!r})\n")


def install(*arguments: str | Path) -> None:
    glibc = int(platform.libc_ver()[1].split(".")[1])  # the root is of the same Debian
    tags = ["linux", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    options = [f"--platform={tag}_aarch64" for tag in tags]
    options += ["--only-binary=:all:", "--no-compile", "--upgrade", f"--target={SITE}"]
    run(sys.executable, "-m", "pip", "install", *options, *arguments)


def make_root() -> None:
    requirements = [*tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"], "pytest"]
    stamp, contents = ROOT / "contents.txt", "\n".join([str(ROOT), PYTHON, *requirements])
    if not stamp.exists() or stamp.read_text() != contents:
        shutil.rmtree(ROOT, ignore_errors=True)
        unpack_debian()
        install(*requirements)
        stamp.write_text(contents)
    # With this as sys.executable, child processes are emulated too. A Cortex-A53 has nothing beyond armv8-a.
    root = shlex.quote(str(ROOT))
    write_program(
        WORK / "python",
        "unset PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX\n"
        f"export PYTHONHOME={root}/usr PYTHONNOUSERSITE=1 QEMU_CPU=${{QEMU_CPU:-cortex-a53}}\n"
        f'exec {QEMU} -L {root} -0 "$0" {root}/usr/bin/{PYTHON} "$@"',
    )


def build_wheel() -> Path:
    """Run setup.py with this Python, since Cython is slow when emulated, but with the settings of the target's."""
    (WORK / "settings").mkdir(exist_ok=True)
    shutil.copyfile(SETTINGS, WORK / "settings/_sysconfigdata_arm.py")
    # Each object keeps its report beside it, so a build that skips it still has one.
    write_program(
        WORK / "cc",
        'for word; do case $word in *.o) [ "$last" = -o ] && report=$word.report;; esac; last=$word; done\n'
        f'[ -z "$report" ] || : >"$report"\nexec {COMPILER} ${{report:+"-fopt-info-vec=$report"}} "$@"',
    )
    shutil.rmtree(WORK / "dist", ignore_errors=True)
    run(
        *(sys.executable, "setup.py", "build", "--build-base", WORK, "egg_info", "--egg-base", WORK),
        *("bdist_wheel", "--dist-dir", WORK / "dist"),
        CC=shlex.quote(str(WORK / "cc")),
        OPERANT_MARCH="portable",
        OPERANT_BUILD_DIR="build",  # the generated C is the same for every target, so the checkout's may serve
        PYTHONPATH=str(WORK / "settings"),
        _PYTHON_SYSCONFIGDATA_NAME="_sysconfigdata_arm",
        _PYTHON_HOST_PLATFORM="linux-aarch64",
    )
    (wheel,) = WORK.glob("dist/*_aarch64.whl")
    return wheel


def loops_of(report: Path) -> tuple[CFile, set[range]]:
    """A module's C, and those of its loops that the compiler's report says are vectorized."""
    source = CHECKOUT.joinpath(*report.relative_to(WORK).parts[1:]).with_suffix("").with_suffix(".c")
    c_file = CFile(source.read_text(encoding="utf-8"))
    lines = re.findall(rf"/{source.name}:(\d+):\d+: optimized: +loop vectorized using 16 byte", report.read_text())
    loops = [loop for body in c_file.functions.values() for loop in c_file.loops(body)]
    around = ([loop for loop in loops if int(line) in loop] for line in lines)
    return c_file, {min(nest, key=len) for nest in around if nest}


def reports(modules: str) -> list[Path]:
    found = sorted(WORK.glob(f"temp.*/**/operant/{modules}.o.report"))
    return found or sys.exit(f"The compiler left no report on operant/{modules}")


def check_loops() -> None:
    count, scalar = 0, []
    for report in (report for modules in EVERY_STEP_LOOP for report in reports(modules)):
        c_file, vectorized = loops_of(report)
        spans = {span for step in c_file.methods("step") for span in c_file.reached(c_file.functions[step])}
        loops = [loop for span in spans for loop in c_file.loops(span) if "ivdep" in c_file.lines[loop.start - 2]]
        count += len(loops)
        scalar += ["{}:{}".format(*c_file.place(loop.start)) for loop in loops if loop not in vectorized]
    scalar += [f"operant/{module}.pyx" for module in SOME_LOOPS if not loops_of(reports(module)[0])[1]]
    if scalar or not count:
        sys.exit(f"These loops do not use NEON: {', '.join(scalar) or 'no step loop was found'}")
    print(f"All {count} step loops of {' and '.join(EVERY_STEP_LOOP)} use NEON, as do loops of {', '.join(SOME_LOOPS)}")


def check_matrix_product() -> None:
    """It is written with intrinsics, on which the compiler does not report. So read its instructions."""
    listing = run(DISASSEMBLER, "-d", *SITE.glob("operant/learning/**/*.so"))
    code = "".join(re.findall(r"<operant_multiply[\w.]*>:\n(.*?)\n\n", listing, re.S))
    vector, scalar = len(re.findall(r"\bfmla\s+v\d+\.4s", code)), len(re.findall(r"\bf(madd|mul)\s+s\d", code))
    summary = f"The matrix product has {vector} NEON multiply-adds and {scalar} scalar ones"
    if scalar or not vector:
        sys.exit(summary)
    print(summary)


def check_results() -> None:
    python = WORK / "python", "-P"  # or it would import the checkout's own build
    if "(OpenMP)" not in run(*python, "-m", "operant", "info"):
        sys.exit("The build has no OpenMP, so it cannot be tried with two threads")
    stored = "tests/released/test_trajectories.py::test_a_stored_run_continues"
    jobs = [("-c", HASHES, "1"), ("-c", HASHES, "2"), ("-m", "pytest", "-qq", "-p", "no:cacheprovider", stored)]
    with ThreadPoolExecutor() as pool:
        *hashes, _ = pool.map(lambda job: run(*python, *job, OMP_WAIT_POLICY="passive"), jobs)
    print(*hashes, "A snapshot and a pickle from x86-64 go on as they did there", sep="")


def main() -> None:
    if sys.argv[1:]:
        sys.exit(f"This takes no arguments.\n\n{__doc__}")
    check_machine()
    print("Making the arm64 root", flush=True)
    make_root()
    print("Building the wheel", flush=True)
    install("--no-deps", build_wheel())
    check_loops()
    check_matrix_product()
    print("Running it under QEMU", flush=True)
    check_results()


if __name__ == "__main__":
    main()
