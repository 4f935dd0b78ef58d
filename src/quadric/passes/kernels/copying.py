"""The kernel that turns columns into rows."""

import numpy as np

from quadric.passes.kernels.jit import BLOCK, MATRIX, takes
from quadric.passes.kernels.lanes import LANES, prefetch, transpose

_BAND = 256  # columns whose copies stay in the cache


@takes(BLOCK, MATRIX, seconds=0.4)
def transposed(source: np.ndarray, out: np.ndarray) -> None:
    """out = source.T."""
    height, width = source.shape
    if height < 4:  # too few rows to fill a square
        for band in range(0, width, _BAND):
            for i in range(height):
                for j in range(band, min(band + _BAND, width)):
                    out[np.uintp(j), i] = source[i, np.uintp(j)]
        return
    for band in range(0, width, 64):
        for top in range(0, height, LANES):
            i = min(top, max(height - LANES, 0))  # overlapping is faster than a masked store
            for j in range(band, min(band + 64, width), LANES):
                for m in range(i, min(i + LANES, height)):
                    prefetch(source, m, j + 64)
                transpose(source, i, j, out, j, i)
