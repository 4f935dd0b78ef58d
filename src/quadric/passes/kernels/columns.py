"""The kernel of the fitting pass for one class, whose vectors run down columns."""

from typing import Any

import numpy as np

from quadric.passes.kernels.jit import BLOCK, GIVEN, STACK, inlined, takes
from quadric.passes.kernels.lanes import (
    LANES,
    cell,
    hashes_of,
    load,
    load_whole,
    prefetch,
    repeated,
    store_whole,
    summed,
)
from quadric.passes.kernels.tiles import scratch

_TILE = 2048  # cells, which stay in the nearest cache


@inlined
def _centre_column(
    source: np.ndarray, j: int, start: int, used: int, shift: np.ndarray, tile: Any, sums: Any
) -> None:
    """Add source[j, start : start + used] to `sums`, and put it less its shift in tile[j]."""
    origin, whole = cell(shift, 0, j), used // LANES * LANES
    total = squares = hashes = hash_squares = repeated(0.0)
    for i in range(0, whole, LANES):
        prefetch(source, j, start + used + i)
        values = load_whole(source, j, start + i)
        residuals, hashed = values - origin, hashes_of(values)
        store_whole(tile, j, i, residuals)
        total, squares = total + residuals, squares + residuals * residuals
        hashes, hash_squares = hashes + hashed, hash_squares + hashed * hashed
    if whole < used:
        # Past the end `load` gives zeros, whose hashes are zeros too.
        values = load(source[:, : start + used], j, start + whole)
        hashed = hashes_of(values)
        store_whole(tile, j, whole, values - origin)
        tile[j, used : whole + LANES] = 0
        residuals = load_whole(tile, j, whole)
        total, squares = total + residuals, squares + residuals * residuals
        hashes, hash_squares = hashes + hashed, hash_squares + hashed * hashed
    for m, more in enumerate((total, squares, hashes, hash_squares)):
        sums[m, j] += summed(more)


@inlined
def _add_dots(tile: np.ndarray, i: int, j: int, used: int, dots: np.ndarray) -> None:
    """Add the products of tile[i : i + 3] and tile[j : j + 3], lane by lane, to their `dots`."""
    aa = ab = ac = ba = bb = bc = ca = cb = cc = repeated(0.0)
    for n in range(0, used, LANES):
        x, y, z = load_whole(tile, j, n), load_whole(tile, j + 1, n), load_whole(tile, j + 2, n)
        a, b, c = load_whole(tile, i, n), load_whole(tile, i + 1, n), load_whole(tile, i + 2, n)
        aa, ab, ac = aa + a * x, ab + a * y, ac + a * z
        ba, bb, bc = ba + b * x, bb + b * y, bc + b * z
        ca, cb, cc = ca + c * x, cb + c * y, cc + c * z
    for m, more in enumerate((aa, ab, ac, ba, bb, bc, ca, cb, cc)):
        row, column = i + m // 3, (j + m % 3) * LANES
        store_whole(dots, row, column, load_whole(dots, row, column) + more)


@takes(BLOCK, GIVEN, STACK, STACK, seconds=1.5)
def column_sums(
    block: np.ndarray, shift: np.ndarray, sums: np.ndarray, products: np.ndarray
) -> None:
    """`summing.class_sums` for one class without weights, and for rows in any order in memory."""
    (length, width), columns, totals = block.shape, block.T, sums[0]
    tall = min(max(_TILE // width // LANES * LANES, 128), length)
    tile, dots = scratch(width + 2, tall + LANES), scratch(width + 2, (width + 2) * LANES)
    for start in range(0, length, tall):
        used = min(tall, length - start)
        if block.strides[0] == block.itemsize:
            for j in range(width):
                _centre_column(columns, j, start, used, shift, tile, totals)
        else:
            for j in range(width):
                for i in range(used):
                    prefetch(block, start + used + i, j)
                    tile[np.uintp(j), np.uintp(i)] = block[np.uintp(start + i), np.uintp(j)]
                _centre_column(tile, j, 0, used, shift, tile, totals)
        for i in range(1, width, 3):
            for j in range(0, i, 3):
                _add_dots(tile, i, j, used, dots)
    for i in range(width):
        products[0, i, i] = totals[1, i]
        for j in range(i):
            products[0, i, j] += summed(load_whole(dots, i, j * LANES))
            products[0, j, i] = products[0, i, j]
