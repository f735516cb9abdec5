"""What the summaries of a result and of a comparison share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from operant._utils.terminal import printable, shortened

_BRIEF = 60  # characters


def labelled(rows: Sequence[tuple[str, str]]) -> str:
    """A line for each label and its text, which are aligned."""
    width = max(len(printable(label)) for label, _ in rows)
    return "\n".join(f"{printable(label):{width}}  {printable(text)}" for label, text in rows)


def by_agent(label: str, value: Any) -> list[tuple[str, Any]]:
    """Labels for a value, for each of a dict by agent, or for nothing if it is ``None``."""
    if isinstance(value, dict):
        return [(f"{label} of {agent}", each) for agent, each in value.items()]
    return [] if value is None else [(label, value)]


def _call(value: object) -> str:
    """Plain data, with an object's class and settings as a call."""
    if isinstance(value, list):
        return f"[{', '.join(map(_call, value))}]"
    if isinstance(value, dict) and "class" in value:
        return f"{value['class']}({', '.join(f'{key}={_call(item)}' for key, item in value.items() if key != 'class')})"
    return repr(value)


def brief(value: object) -> str:
    return shortened(_call(value), _BRIEF)


def model_text(model: str | Mapping[str, str] | None) -> str:
    if isinstance(model, Mapping):
        names = set(map(str, model.values()))
        return names.pop() if len(names) == 1 else ", ".join(f"{agent}: {name}" for agent, name in model.items())
    return "not recorded" if model is None else model
