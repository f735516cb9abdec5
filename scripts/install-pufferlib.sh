#!/bin/sh
# Install PufferLib 3.0.0 and its trainer into the active Python environment, beside Operant.
#
# PufferLib pins numpy<2 and gymnasium<=0.29.1, which no resolver can combine with Operant's
# gymnasium>=1.1. It runs on the newer ones, so it is installed without its pins. Its own games
# are left out. PyTorch must be installed first, since the trainer has a C++ part built against it.
#
# With --cartpole it also compiles PufferLib's C CartPole for this CPU, which benchmarks/rivals.py times.
set -eu

version=3.0.0

case "$*" in
    "") cartpole=false ;;
    --cartpole) cartpole=true ;;
    *)
        echo "The only option is --cartpole, but got: $*" >&2
        exit 2
        ;;
esac

if $cartpole && [ "$(uname -sm)" != "Linux x86_64" ]; then
    echo "--cartpole needs Linux x86_64, the only system whose raylib is in PufferLib's source, but this is $(uname -sm)." >&2
    exit 1
fi

if ! python -c "import torch" 2>/dev/null; then
    echo "PufferLib's trainer is built against PyTorch. Install torch first." >&2
    exit 1
fi

# Importing pufferlib leaves a link in the working directory.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# With NO_OCEAN, its setup.py uses a name that it has not defined. So the download fails after
# unpacking the source, and install_package defines the name.
export NO_OCEAN=1
setup=

download_source() {
    TMPDIR=$scratch python -m pip download --no-deps --no-build-isolation --no-clean "pufferlib==$version" >download.log 2>&1 || true
    setup=$(find . -path '*/pufferlib*/setup.py' | head -n 1)
    if [ -z "$setup" ]; then
        cat download.log >&2
        echo "Could not download the source of PufferLib $version." >&2
        exit 1
    fi
}

install_package() {
    python -m pip install --quiet setuptools wheel gym==0.23.0 psutil rich rich_argparse pyro-ppl
    download_source
    sed -i.orig 's/^c_extensions = \[\]$/&; c_extension_paths = []/' "$setup"

    # It builds for CUDA wherever it finds nvcc, which fails beside a CPU build of PyTorch.
    if python -c "import sys, torch; sys.exit(torch.version.cuda is not None)"; then
        sed -i.orig 's/shutil.which("nvcc")/False/' "$setup"
    fi

    # -g0 spares the compiler the debugging information for PyTorch's headers.
    CFLAGS="${CFLAGS:-} -g0" CXXFLAGS="${CXXFLAGS:-} -g0" python -m pip install --quiet --no-build-isolation --no-deps "$(dirname "$setup")"
}

# Its setup.py would download libraries for all its games, and compile with -O2 for any x86-64.
compile_cartpole() {
    [ -n "$setup" ] || download_source
    source=$(dirname "$setup")
    raylib=$source/raylib-5.5_linux_amd64
    package=$(python -c "import importlib.util as u; print(u.find_spec('pufferlib').submodule_search_locations[0])")
    ${CC:-cc} -shared -fPIC -O3 -march=native -flto -fno-semantic-interposition -DNDEBUG \
        -DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION \
        -I"$(python -c "import sysconfig; print(sysconfig.get_path('include'))")" \
        -I"$(python -c "import numpy; print(numpy.get_include())")" \
        -I"$raylib/include" "$source/pufferlib/ocean/cartpole/binding.c" "$raylib/lib/libraylib.a" -lm \
        -o "$package/ocean/cartpole/binding$(python -c "import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))")"
}

check="import torch, pufferlib.pufferl, pufferlib.vector, importlib.metadata as m; assert m.version('pufferlib') == '$version'"
if python -c "$check" 2>/dev/null; then
    echo "PufferLib $version is already installed."
else
    install_package
    python -c "$check"
    echo "Installed PufferLib $version."
fi

if $cartpole; then
    compile_cartpole
    python -c "from pufferlib.ocean.cartpole.cartpole import Cartpole; Cartpole().reset()"
    echo "Compiled its CartPole."
fi
