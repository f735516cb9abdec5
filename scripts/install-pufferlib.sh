#!/bin/sh
# Install PufferLib 3.0.0 and its trainer into the active Python environment, beside Operant.
#
# PufferLib pins numpy<2 and gymnasium<=0.29.1, which no resolver can combine with Operant's
# gymnasium>=1.1. It runs on the newer ones, so it is installed without its pins. Its own games
# are left out. PyTorch must be installed first, since the trainer has a C++ part built against it.
set -eu

version=3.0.0

if ! python -c "import torch" 2>/dev/null; then
    echo "PufferLib's trainer is built against PyTorch. Install torch first." >&2
    exit 1
fi

# Importing pufferlib leaves a link in the working directory.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

check="import torch, pufferlib.pufferl, pufferlib.vector, importlib.metadata as m; assert m.version('pufferlib') == '$version'"
if python -c "$check" 2>/dev/null; then
    echo "PufferLib $version is already installed."
    exit 0
fi

python -m pip install --quiet setuptools wheel gym==0.23.0 psutil rich rich_argparse pyro-ppl

# With NO_OCEAN, its setup.py uses a name that it has not defined. So this download fails after
# unpacking the source, and the next lines define the name.
export NO_OCEAN=1
TMPDIR=$scratch python -m pip download --no-deps --no-build-isolation --no-clean "pufferlib==$version" >download.log 2>&1 || true
setup=$(find . -path '*/pufferlib*/setup.py' | head -n 1)
if [ -z "$setup" ]; then
    cat download.log >&2
    echo "Could not download the source of PufferLib $version." >&2
    exit 1
fi
sed -i.orig 's/^c_extensions = \[\]$/&; c_extension_paths = []/' "$setup"

# It builds for CUDA wherever it finds nvcc, which fails beside a CPU build of PyTorch.
if python -c "import sys, torch; sys.exit(torch.version.cuda is not None)"; then
    sed -i.orig 's/shutil.which("nvcc")/False/' "$setup"
fi

# -g0 spares the compiler the debugging information for PyTorch's headers.
CFLAGS="${CFLAGS:-} -g0" CXXFLAGS="${CXXFLAGS:-} -g0" python -m pip install --quiet --no-build-isolation --no-deps "$(dirname "$setup")"

python -c "$check"
echo "Installed PufferLib $version."
