"""The alias table, through which stored pickles find classes and functions wherever they now live.

A pickle names a public class by its package and a private one by this module, so files may move freely.
The first release's pickles name the private modules of that release.
"""

from __future__ import annotations

import importlib
import importlib.abc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# The name in a pickle -> where it is defined now. Rows are never removed.
PRIVATE: dict[str, str] = {}

# The first release's private modules, by package. Each name in one is public in that package, or in PRIVATE.
OLD_MODULES = {
    "adapters": "_emulation.crew _emulation.env _factories _gymnasium _pettingzoo _rows",
    "engine": "_batched _catalog _columns _marks _mask",
    "evaluation": "_context _hooks _model _options _random _results _run",
    "kit": "_check _compile _extension _load",
    "lattice": "_lattice _logfile _pointwise _python _spatial _task",
    "orbital": "_adapters _belief _builders _config _env _frames _games _metrics _observations _records _sampling "
    "_scene _terminations _tree",
    "vector": "_env _multi _registry",
}

for _package in OLD_MODULES:  # while packages are being rearranged, each keeps its own rows
    _file = __file__.replace("_compat.py", f"{_package}/_moved.txt")
    try:
        with open(_file) as _rows:
            for _old, _new in map(str.split, _rows):
                OLD_MODULES[_package] += " " + _old.partition(":")[0]
                PRIVATE[_old.partition(":")[2]] = _new
    except FileNotFoundError:
        pass


def __getattr__(name: str) -> object:
    if name not in PRIVATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = PRIVATE[name].partition(":")
    return getattr(importlib.import_module(module), attribute)


class _OldModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Supplies an old module if no file has its name."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        root, _, rest = name.partition(".")
        package, _, module = rest.partition(".")
        if root == "operant" and module in OLD_MODULES.get(package, "").split():
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        package = importlib.import_module(".".join(module.__name__.split(".")[:2]))

        def find(name: str) -> object:
            return getattr(package, name) if name in package.__all__ else __getattr__(name)

        vars(module)["__getattr__"] = find


sys.meta_path.append(_OldModules())
