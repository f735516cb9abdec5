"""What a process needs to run a module that was built with AddressSanitizer."""

from __future__ import annotations

import functools
import os
import platform
import subprocess
import sys

from operant.kit._compiling.compiler import compiler_command

FLAGS = ("-fsanitize=address", "-fno-omit-frame-pointer")


def sanitizer_environment() -> dict[str, str] | None:
    """The variables to give such a process, or ``None`` if this compiler or machine cannot run one."""
    return _environment(tuple(compiler_command()))


@functools.cache
def _environment(compiler: tuple[str, ...]) -> dict[str, str] | None:
    def output(option: str) -> str:
        return subprocess.run([*compiler, option], capture_output=True, text=True).stdout.strip()

    clang = "clang" in output("--version").lower()
    for name in [f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so"] if clang else ["libasan.so"]:
        if os.path.isabs(runtime := output(f"-print-file-name={name}")):
            variables = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1"}
            # It cannot start under a limit on address space, for one.
            trial = subprocess.run(
                [sys.executable, "-I", "-S", "-c", ""], env=os.environ | variables, capture_output=True
            )
            if not trial.returncode and not trial.stderr:
                return variables
    return None
