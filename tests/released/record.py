"""Store a release's samples, with what that release goes on to compute from them.

    cd tests && python -m released.record released/archives/VERSION.tar.xz

Run it once for each release, with that release installed beside the oldest NumPy and Gymnasium that it supports:
their pickles open in later versions, but not the other way round. An archive never changes afterwards.
"""

import inspect
import io
import json
import pickle
import pkgutil
import sys
import tarfile
from pathlib import Path

import numpy as np

from released import uses
from released.samples import SAMPLES, engine_of
from support import named_in, public_objects


def read(archive):
    with tarfile.open(archive) as stored:
        return {member.name: stored.extractfile(member).read() for member in stored}


def write(archive, files):
    with tarfile.open(archive, "x:xz", preset=9) as stored:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            stored.addfile(member, io.BytesIO(data))


def record(name, sample, public):
    thing = sample.build()
    files = {f"{name}.pickle": sample.dumps(thing)}
    if sample.snapshot:
        np.savez(snapshot := io.BytesIO(), **engine_of(thing).get_state())
        files[f"{name}.npz"] = snapshot.getvalue()
    opened = pickle.loads(files[f"{name}.pickle"])
    expected = uses.outline(sample.use(thing if sample.repeats else opened), public)
    return files | {f"{name}.json": json.dumps(expected).encode()}


def main(archive):
    things = {name: thing for name, thing in public_objects().items() if callable(thing)}
    public = {thing: name for name, thing in reversed(things.items())}
    files = {"python": sys.implementation.cache_tag.encode(), "names": pickle.dumps(things, protocol=4)}
    for name, sample in SAMPLES.items():
        files |= record(name, sample, public)
    write(Path(archive), files)

    names = {found for name, data in files.items() if name.endswith(".pickle") for found in named_in(data)}
    stored = [pkgutil.resolve_name(name) for name in names if name.startswith("operant")]
    missing = [name for thing, name in public.items() if inspect.isclass(thing) and thing not in stored]
    print("No sample holds these public classes. Add one for each that pickles:", *missing, sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
