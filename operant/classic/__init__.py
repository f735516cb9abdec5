"""Gymnasium's classic control tasks. Each ``.pyx`` file here is one, and registers itself."""

import importlib
import pkgutil

__all__: list[str] = []

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
