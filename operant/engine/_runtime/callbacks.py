"""Calls a kernel's Python callbacks, and discards what they do to worlds that have ended or failed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._state.rollback import Rollback
from operant.engine.kernel import Kernel, layout_of, member_of

Callback = Callable[[NDArray[np.bool_]], object]


def _callback(kernel: Kernel, name: str) -> Any:
    return member_of(kernel, name) or None


class Callbacks:
    """Each is ``None`` unless the kernel has its own."""

    def __init__(self, kernel: Kernel) -> None:
        self.before_step: Callback | None = _callback(kernel, "before_step")
        self.after_step: Callback | None = _callback(kernel, "after_step")
        self.after_reset: Callback | None = _callback(kernel, "after_reset")
        self._layout = layout_of(kernel)
        self._ended, self._failures = (self._layout.internals[name].view for name in ("ended", "failure"))

    def __bool__(self) -> bool:
        return bool(self.before_step or self.after_step or self.after_reset)

    def call_on_live(self, callback: Callback, rollback: Rollback, any_failed: bool) -> None:
        """Run a step's callback, and discard what it did to worlds that have ended or failed."""
        live, causes = self._ended == 0, self._layout.causes
        if any_failed:
            failed = self._failures.nonzero()[0]
            live[failed] = False
            as_they_failed = rollback.read_worlds(failed)
        callback(live)
        if (ended := self._ended.nonzero()[0]).size:
            rollback.restore_worlds(ended, parameters_too=False)  # those are for their next episodes
        if causes:
            rollback.restore_worlds(np.array(list(causes)), parameters_too=True)
        if any_failed:
            rollback.write_worlds(failed, as_they_failed)
