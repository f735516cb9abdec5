"""Times a kernel's file on another checkout of Operant: ``contract_peer.py CHECKOUT FILE WORLDS``."""

import importlib
import sys
from pathlib import Path

from timing import serve
from workload import random_play

if __name__ == "__main__":
    checkout, file, worlds = sys.argv[1:]
    sys.path.insert(0, checkout)
    operant = importlib.import_module("operant")
    if not Path(operant.__file__).resolve().is_relative_to(Path(checkout).resolve()):
        sys.exit(f"{checkout} must be a checkout of Operant, but operant came from {operant.__file__}")
    serve(random_play(operant.make(operant.load_kernel(file), int(worlds), threads=1)))
