"""Lets installed packages register ids, through the entry points of the group ``operant.environments``."""

from __future__ import annotations

import threading
import warnings

GROUP = "operant.environments"


class Plugins:
    """Finding entry points reads every installed package's metadata, so it waits until an id is missing."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._started = False
        self._thread = threading.local()
        self.added: set[str] = set()  # the ids that the present entry point has registered

    @property
    def loading(self) -> str | None:
        """The name of the entry point that this thread is running."""
        return getattr(self._thread, "loading", None)

    def load(self) -> None:
        """Import each entry point's module, and call its function if it names one. Only the first call does this."""
        with self._lock:
            if self._started:
                return
            from importlib.metadata import entry_points

            self._started = True
            try:
                for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
                    self._thread.loading, self.added = point.name, set()
                    try:
                        loaded = point.load()
                        if point.attr:
                            loaded()
                    except Exception as error:  # one broken package must not hide the other ids
                        failure = f"{type(error).__name__}: {error}"
                        warnings.warn(f"the {GROUP} entry point {point.name!r} failed with {failure}", stacklevel=2)
            except BaseException:
                self._started = False
                raise
            finally:
                self._thread.loading = None


PLUGINS = Plugins()
