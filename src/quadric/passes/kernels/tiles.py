"""What the kernels share: aligned scratch space, and how far ahead to read."""

import numpy as np

from quadric.passes.kernels.jit import inlined

AHEAD = 2048  # cells: far enough for memory to answer in time


@inlined
def scratch(rows: int, width: int) -> np.ndarray:
    """Zeros whose rows are an odd number of whole cache lines, with room for `width`."""
    line = 8 * ((width + 7) // 8 | 1)
    cells = np.zeros(rows * line + 8)
    start = -np.intp(cells.ctypes.data) % 64 // 8
    return cells[start : start + rows * line].reshape(rows, line)
