"""The ceiling of learning.py: NumPy's float32 matrix product. Its BLAS reads the thread limit at import."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from timing import Runner, looped, rates, serve

ROWS, WIDTH, CALLS = 512, 64, 20


def aligned(rows: int, columns: int, transposed: bool) -> Any:
    """A random matrix that starts on a cache line."""
    memory = np.random.default_rng(0).random(rows * columns + 16, np.float32)
    values = memory[-memory.ctypes.data % 64 // 4 :][: rows * columns]
    return values.reshape(columns, rows).T if transposed else values.reshape(rows, columns)


def product(*transposed: bool) -> Runner:
    """A runner whose steps are floating-point operations."""
    left, right, out = map(aligned, (ROWS, WIDTH, ROWS), [WIDTH] * 3, transposed)

    def multiply() -> None:
        for _ in range(CALLS):
            np.matmul(left, right, out=out)

    return looped(multiply, CALLS * 2 * ROWS * WIDTH * WIDTH)


if __name__ == "__main__":
    layouts = {layout: product(*layout) for layout in itertools.product((False, True), repeat=3)}
    rate = rates(layouts, 0.1)
    serve(layouts[max(rate, key=rate.__getitem__)])
