"""Keeps the GIL on a free-threaded Python, since the engine's locks and its reuse of arrays rest on it.

Python turns the GIL on for good when it imports a compiled module that does not claim to work without it, as none of
ours does. ``_guard`` imports the first of them in ``keeping_the_gil``, before any other can run.
"""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator

_PYTHONS_WARNING = "The global interpreter lock (GIL) has been enabled"
_WARNED = "_OPERANT_GIL_WARNED"  # in the environment, so that worker processes do not repeat the warning


@contextlib.contextmanager
def keeping_the_gil() -> Iterator[None]:
    """Around the import of a compiled module. It replaces Python's warning, which advises what we must refuse."""
    if "t" not in sys.abiflags:  # it is not free-threaded
        yield
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    # The flag counts too, since the GIL can be on for a moment while some other module is being imported.
    if getattr(sys.flags, "gil", None) == 0 or not sys._is_gil_enabled():  # type: ignore[attr-defined]
        raise ImportError(
            "Operant needs the global interpreter lock (GIL), but PYTHON_GIL=0 or -X gil=0 keeps it off. Start Python "
            "without that setting. Operant releases the GIL while it steps, so it still uses every core."
        )
    for warning in caught:
        if not str(warning.message).startswith(_PYTHONS_WARNING):
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        elif _WARNED not in os.environ:
            os.environ[_WARNED] = "1"
            warnings.warn_explicit(
                "Operant needs the global interpreter lock (GIL), and has turned it on for this process. It releases "
                "it while it steps, so it still uses every core. Set PYTHON_GIL=1 to hide this warning.",
                RuntimeWarning,
                filename="operant",
                lineno=0,
            )
