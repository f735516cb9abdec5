"""The release's half of lattice.py, which runs it on one core in an interpreter that has that release."""

from __future__ import annotations

import sys

from timing import serve
from workload import random_play

import operant

if __name__ == "__main__":
    task, worlds, ours = sys.argv[1:]
    if operant.__file__ == ours:
        sys.exit(f"OPERANT_RELEASE_PYTHON must have the release, but {sys.executable} has the Operant being measured")
    serve(random_play(operant.make_multi(task, int(worlds), threads=1)))
