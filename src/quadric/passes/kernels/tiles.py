"""What the kernels share: aligned scratch space, and a product held in registers."""

from typing import Any

import numpy as np

from quadric.passes.kernels.jit import (
    inlined,
)
from quadric.passes.kernels.lanes import (
    cell,
    load_whole,
    repeated,
)

BAND = 256  # columns of a panel that stay in the cache
AHEAD = 2048  # cells: far enough for memory to answer in time


@inlined
def scratch(rows: int, width: int) -> np.ndarray:
    """Zeros whose rows are an odd number of whole cache lines, with room for `width`."""
    line = 8 * ((width + 7) // 8 | 1)
    cells = np.zeros(rows * line + 8)
    start = -np.intp(cells.ctypes.data) % 64 // 8
    return cells[start : start + rows * line].reshape(rows, line)


@inlined
def strip_products(
    left: np.ndarray, top: int, i: int, right: np.ndarray, j: int, depth: int
) -> Any:
    """left[top : top + depth, i : i + 8].T @ right[:depth, j : j + LANES], in eight registers."""
    a = b = c = d = e = f = g = h = repeated(0.0)
    for m in range(depth):
        x, n = load_whole(right, m, j), top + m
        a, b = a + x * cell(left, n, i), b + x * cell(left, n, i + 1)
        c, d = c + x * cell(left, n, i + 2), d + x * cell(left, n, i + 3)
        e, f = e + x * cell(left, n, i + 4), f + x * cell(left, n, i + 5)
        g, h = g + x * cell(left, n, i + 6), h + x * cell(left, n, i + 7)
    return a, b, c, d, e, f, g, h
