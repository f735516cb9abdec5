"""Orbital mechanics and the compiled stages of a step. They work on arrays, and know nothing of configs."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
