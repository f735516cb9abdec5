"""Two-sided spacecraft games. The modules ``policies`` and ``rollout`` repeat some of the names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from operant.orbital._public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The games are imported on first use, so that a part of the package loads without the rest."""
    if name in ("policies", "rollout"):
        return import_module(f"{__name__}.{name}")
    if name == "__all__" or not name.startswith("_"):
        public = import_module(f"{__name__}._public")
        if name in ("__all__", *public.__all__):
            return globals().setdefault(name, getattr(public, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__getattr__("__all__"), "policies"])
