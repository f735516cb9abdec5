"""Checks of the tasks' arguments."""

from __future__ import annotations

from operant.engine import ConfigError
from operant.engine.arguments import whole_number


def odd_number(value: object, name: str, low: int, high: int) -> int:
    number = whole_number(value, name, low, high, ConfigError)
    if number % 2 == 0:
        raise ConfigError(f"{name} must be odd, but is {number}")
    return number
