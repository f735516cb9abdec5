"""The error for worlds that could not take a step or a reset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

from operant.engine.errors import StepError


def raise_step_error(environment: str, reasons: Mapping[int, str | BaseException], result: object) -> NoReturn:
    """``reasons`` has each failed world's message or exception."""
    causes = [reason for reason in reasons.values() if isinstance(reason, BaseException)]
    for cause in causes:
        if not isinstance(cause, Exception):  # such as Ctrl-C
            raise cause
    worlds = tuple(sorted(reasons))
    reason, others = reasons[worlds[0]], ""
    if len(worlds) > 1:
        others = f" (so did {', '.join(map(str, worlds[1:10]))}{', ...' if len(worlds) > 10 else ''})"
    text = reason if isinstance(reason, str) else f"{type(reason).__name__}: {reason}"
    error = StepError(f"world {worlds[0]} of {environment} failed{others}: {text}")
    error.worlds, error.result = worlds, result
    raise error from causes[0] if causes else None
