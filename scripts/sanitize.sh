#!/bin/sh
# Run the tests on a copy built with bounds checks, AddressSanitizer and UndefinedBehaviorSanitizer.
# It needs GCC on Linux, and an active environment with the `test` extra. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."

copy=$PWD/build/sanitized
mkdir -p "$copy"
# Only the last build's output stays. The sources keep their times, so that only what changed is compiled again.
find "$copy" -mindepth 1 -maxdepth 1 ! -name build -exec rm -r {} +
tar --create --format=posix --exclude='*.so' --exclude=__pycache__ operant tests examples docs scripts benchmarks \
    setup.py pyproject.toml MANIFEST.in README.md LICENSE | tar --extract --directory "$copy"
cd "$copy"

export CC=gcc OPERANT_BOUNDS_CHECKS=1 PYTHONPATH="$copy"
# With the sanitizers, -Og compiles in half the time of -O1.
export OPERANT_CFLAGS="-Og -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
python setup.py --quiet build_ext --inplace

# Python itself is not instrumented, so the runtime is loaded first. It never frees everything at exit.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export LD_PRELOAD PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1
export ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:${ASAN_OPTIONS:-}"
# tests/installed makes a build of its own. A report must reach the terminal, since it ends the process.
exec python -m pytest --slow --capture=sys --ignore=tests/installed "$@"
