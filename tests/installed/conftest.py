"""Further builds of this source, each of which goes through a wheel into an environment of its own."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

from support import ROOT, copy_source

BASELINE = {"x86_64": "x86-64", "aarch64": "armv8-a", "arm64": "armv8-a"}.get(platform.machine(), "native")


def pytest_itemcollected(item):
    item.add_marker("slow")  # all of this folder


class Installation:
    def __init__(self, folder):
        self.folder, self.march = folder, BASELINE
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("OPERANT_")}
        self.environment |= {"OPERANT_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(ROOT / "tests")}

    def run(self, *command, cwd=None, check=True, **environment):
        done = subprocess.run(
            command, cwd=cwd or self.folder, env=self.environment | environment, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def python(self, code, *arguments, **options):
        return self.run(self.folder / "env/bin/python", "-c", textwrap.dedent(code), *arguments, **options)

    def operant(self, *arguments, **options):
        return self.run(self.folder / "env/bin/operant", *arguments, **options)

    def pip_install(self, *arguments, **options):
        offline = "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"
        return self.run(self.folder / "env/bin/python", "-m", "pip", "install", *offline, *arguments, **options)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Built for the oldest CPUs, without OpenMP, with bounds checks and with one more environment."""
    installation = Installation(tmp_path_factory.mktemp("installed"))
    source, env = installation.folder / "source", installation.folder / "env"
    copy_source(source)
    pendulum = (ROOT / "operant/classic/pendulum.pyx").read_text()
    (source / "operant/classic/extra.pyx").write_text(pendulum.replace("Pendulum", "Extra"))
    settings = {"OPERANT_MARCH": BASELINE, "OPERANT_OPENMP": "0", "OPERANT_BOUNDS_CHECKS": "1"}
    installation.run(sys.executable, "-m", "build", "--no-isolation", cwd=source, **settings)

    # It borrows our dependencies, so that no network is needed. A path in a .pth file brings no editable install.
    venv.create(env, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": env}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    installation.pip_install(*source.glob("dist/*.whl"))
    shutil.rmtree(source)
    assert installation.python("import operant; print(operant.__file__)").stdout.startswith(str(packages))
    installation.package = packages / "operant"
    return installation


@pytest.fixture(scope="session")
def portable(tmp_path_factory):
    """The wheel that we would publish, with its dependencies from the package index. No compiler is on its PATH."""
    if platform.machine() != "x86_64" or sys.platform != "linux":
        pytest.skip("the wheel with two variants is tested on x86-64 Linux")
    if not importlib.util.find_spec("auditwheel") or not shutil.which("patchelf"):
        pytest.skip("needs the `wheel` extra, and patchelf")
    installation = Installation(tmp_path_factory.mktemp("portable"))
    source, env = installation.folder / "source", installation.folder / "env"
    copy_source(source)
    installation.run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source, OPERANT_MARCH="portable")
    installation.run(sys.executable, "-m", "auditwheel", "repair", *source.glob("dist/*.whl"))
    shutil.rmtree(source)
    (installation.wheel,) = installation.folder.glob("wheelhouse/*.whl")

    venv.create(env, symlinks=True)
    install = sys.executable, "-m", "pip", "--python", env / "bin/python", "install", "--only-binary=:all:"
    installation.run(*install, "--no-compile", installation.wheel)
    installation.package = Path(sysconfig.get_path("purelib", "venv", {"base": env}), "operant")
    installation.environment.pop("CC", None)
    installation.environment["PATH"] = str(env / "bin")
    return installation
