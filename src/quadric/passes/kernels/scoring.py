"""The kernels that measure rows: linear forms and squared distances, as outputs × rows.

Their products keep four triples of registers, twelve sums for seven loads, which is what it takes
to keep both multipliers of an AVX2 core busy. Rows are turned into a tile of slices, features ×
rows, and each slice is three registers wide.
"""

from typing import Any

import numpy as np

from quadric.passes.kernels.jit import BLOCK, GIVEN, MATRIX, inlined, takes
from quadric.passes.kernels.lanes import (
    LANES,
    cell,
    load,
    load_whole,
    prefetch,
    repeated,
    store,
    store_whole,
    transpose,
)
from quadric.passes.kernels.tiles import AHEAD, scratch

_SLICE = 3 * LANES
_BAND = 16  # columns that are read side by side
_TILE = 48  # rows that share one reading of the coefficients


@inlined
def _zeros() -> Any:
    return repeated(0.0), repeated(0.0), repeated(0.0)


@inlined
def _triple(lines: np.ndarray, j: int, i: int) -> Any:
    second, third = i + LANES, i + 2 * LANES
    return load_whole(lines, j, i), load_whole(lines, j, second), load_whole(lines, j, third)


@inlined
def _three_lines(forms: np.ndarray, k: int, j: int) -> Any:
    return load_whole(forms, k, j), load_whole(forms, k + 1, j), load_whole(forms, k + 2, j)


@inlined
def _plus_multiple(sums: Any, x: Any, factor: Any) -> Any:
    return sums[0] + x[0] * factor, sums[1] + x[1] * factor, sums[2] + x[2] * factor


@inlined
def _plus_squares(sums: Any, x: Any) -> Any:
    return sums[0] + x[0] * x[0], sums[1] + x[1] * x[1], sums[2] + x[2] * x[2]


@inlined
def _less(x: Any, centre: Any) -> Any:
    return x[0] - centre, x[1] - centre, x[2] - centre


@inlined
def _store_triple(out: np.ndarray, k: int, i: int, x: Any) -> None:
    store(out, k, i, x[0])
    store(out, k, i + LANES, x[1])
    store(out, k, i + 2 * LANES, x[2])


@inlined
def _products(strips: np.ndarray, top: int, slices: np.ndarray, first: int, depth: int) -> Any:
    """strips[top : top + depth].T @ slices[first : first + depth], as four triples."""
    a = b = c = d = _zeros()
    for j in range(depth):
        x = _triple(slices, first + j, 0)
        a = _plus_multiple(a, x, cell(strips, top + j, 0))
        b = _plus_multiple(b, x, cell(strips, top + j, 1))
        c = _plus_multiple(c, x, cell(strips, top + j, 2))
        d = _plus_multiple(d, x, cell(strips, top + j, 3))
    return a, b, c, d


@inlined
def _slices(count: int, width: int) -> np.ndarray:
    """Room for that many slices, one below the other, and for a square that overhangs the last."""
    lines = count * width + LANES
    return scratch(1, lines * _SLICE)[0, : lines * _SLICE].reshape(lines, _SLICE)


@inlined
def _load_tile(block: np.ndarray, columns: np.ndarray, start: int, tile: np.ndarray) -> int:
    """Turn the rows from `start` into slices, the last perhaps padded, and say how many."""
    width, count = block.shape[1], (min(_TILE, len(block) - start) + _SLICE - 1) // _SLICE
    if block.strides[0] == block.itemsize:
        for j in range(width):
            for part in range(count):
                for i in range(0, _SLICE, LANES):
                    row = start + part * _SLICE + i
                    prefetch(columns, j, row + 2 * _TILE)
                    store_whole(tile, part * width + j, i, load(columns, j, row))
        return count
    if width < 4:  # too few features to fill a square
        for part in range(count):
            for i in range(_SLICE):
                row = min(start + part * _SLICE + i, len(block) - 1)
                for j in range(width):
                    tile[np.uintp(part * width + j), i] = block[np.uintp(row), j]
        return count
    ahead = max(LANES, AHEAD // max(width, 8))
    for part in range(count):
        for i in range(0, _SLICE, LANES):
            row = start + part * _SLICE + i
            for square in range(0, width, LANES):
                j = min(square, max(width - LANES, 0))  # to overlap is quicker than to overhang
                for m in range(LANES):
                    prefetch(block, row + ahead + m, j)
                transpose(block, row, j, tile, part * width + j, i)
    return count


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=2.2)
def distances(block: np.ndarray, centres: np.ndarray, strips: np.ndarray, out: np.ndarray) -> None:
    """out[k, i] = |factor_k (block[i] − centres[k])|².

    `strips` stacks the transpose of each four rows of each triangle, cut where its zeros begin.
    """
    width, columns, strip_lines = block.shape[1], block.T, len(strips) // len(centres)
    tile, centred = _slices(_TILE // _SLICE, width), _slices(1, width)
    for start in range(0, len(block), _TILE):
        count = _load_tile(block, columns, start, tile)
        for k in range(len(centres)):
            for part in range(count):
                for j in range(width):
                    x = _less(_triple(tile, part * width + j, 0), cell(centres, k, j))
                    for m in range(3):
                        store_whole(centred, j, m * LANES, x[m])
                total, top = _zeros(), k * strip_lines
                for j in range(0, width, 4):
                    depth = min(j + 4, width)
                    a, b, c, d = _products(strips, top, centred, 0, depth)
                    total = _plus_squares(_plus_squares(total, a), b)
                    total = _plus_squares(_plus_squares(total, c), d)
                    top += depth
                _store_triple(out, k, start + part * _SLICE, total)


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=1.5)
def diagonal_distances(
    block: np.ndarray, centres: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """out[k, i] = |factors[k] * (block[i] − centres[k])|²."""
    width, columns = block.shape[1], block.T
    tile = _slices(_TILE // _SLICE, width)
    for start in range(0, len(block), _TILE):
        for part in range(_load_tile(block, columns, start, tile)):
            for k in range(len(centres)):
                total = _zeros()
                for j in range(width):
                    x = _less(_triple(tile, part * width + j, 0), cell(centres, k, j))
                    factor = cell(factors, k, j)
                    total = _plus_squares(total, (x[0] * factor, x[1] * factor, x[2] * factor))
                _store_triple(out, k, start + part * _SLICE, total)


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=1.8)
def forms_by_tiles(
    block: np.ndarray, strips: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """out = matrix @ block.T + constants. `strips` stacks each four forms' transpose, d × 4."""
    width, columns, one = block.shape[1], block.T, repeated(1.0)
    tile = _slices(_TILE // _SLICE, width)
    for start in range(0, len(block), _TILE):
        count = _load_tile(block, columns, start, tile)
        for k in range(0, len(out), 4):
            for part in range(count):
                forms = _products(strips, k // 4 * width, tile, part * width, width)
                for m in range(4):
                    if k + m < len(out):
                        form = _plus_multiple(forms[m], (one, one, one), cell(constants, k + m, 0))
                        _store_triple(out, k + m, start + part * _SLICE, form)


@inlined
def _dot_products(block: np.ndarray, i: int, forms: np.ndarray, k: int) -> Any:
    """Four rows times three forms, as four triples whose lanes have yet to be added up.

    Meanwhile it asks for this triple of forms' share of four later rows, so that memory is never
    idle.
    """
    (length, width), whole = block.shape, block.shape[1] // LANES * LANES
    second, third, fourth = min(i + 1, length - 1), min(i + 2, length - 1), min(i + 3, length - 1)
    later, shares = i + max(4, AHEAD // width), len(forms) // 3
    asked, step = k // 3 * 4 * width // shares, (8 + shares - 1) // shares
    x = _three_lines(forms, k, whole)
    a = _plus_multiple(_zeros(), x, load(block, i, whole))
    b = _plus_multiple(_zeros(), x, load(block, second, whole))
    c = _plus_multiple(_zeros(), x, load(block, third, whole))
    d = _plus_multiple(_zeros(), x, load(block, fourth, whole))
    for j in range(0, whole, LANES):
        for _ in range(LANES // 2):
            prefetch(block, later, asked)
            asked += step
        x = _three_lines(forms, k, j)
        a = _plus_multiple(a, x, load_whole(block, i, j))
        b = _plus_multiple(b, x, load_whole(block, second, j))
        c = _plus_multiple(c, x, load_whole(block, third, j))
        d = _plus_multiple(d, x, load_whole(block, fourth, j))
    return a, b, c, d


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=0.9)
def forms_by_rows(
    block: np.ndarray, forms: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """The same for long contiguous rows. `forms` is the matrix, padded to triples of lines."""
    sums = scratch(12, LANES)
    for i in range(0, len(block), 4):
        for k in range(0, len(out), 3):
            products = _dot_products(block, i, forms, k)
            for row in range(4):
                for m in range(3):
                    store_whole(sums, 4 * m + row, 0, products[row][m])
            for m in range(min(3, len(out) - k)):
                for row in range(min(4, len(block) - i)):
                    total = constants[np.uintp(k + m), 0]
                    for lane in range(LANES):
                        total += sums[np.uintp(4 * m + row), lane]
                    out[np.uintp(k + m), np.uintp(i + row)] = total


@inlined
def _load_triple(lines: np.ndarray, j: int, i: int, whole: bool) -> Any:
    """lines[j, i : i + _SLICE]; unless it lies `whole` inside, with zeros past the edge."""
    if whole:
        return _triple(lines, j, i)
    return load(lines, j, i), load(lines, j, i + LANES), load(lines, j, i + 2 * LANES)


@inlined
def _add_band(
    columns: np.ndarray, band: int, i: int, strips: np.ndarray, out: np.ndarray, whole: bool
) -> None:
    """Add to the forms of a slice of rows, from i on, what a band of their columns gives."""
    width, last = len(columns), len(out) - 1
    for k in range(0, len(out), 4):
        a, b = _load_triple(out, k, i, whole), _load_triple(out, min(k + 1, last), i, whole)
        c = _load_triple(out, min(k + 2, last), i, whole)
        d = _load_triple(out, min(k + 3, last), i, whole)
        for j in range(band, min(band + _BAND, width)):
            prefetch(columns, j, i + _TILE + 8 * (k // 4 % 3))
            x, top = _load_triple(columns, j, i, whole), k // 4 * width
            a = _plus_multiple(a, x, cell(strips, top + j, 0))
            b = _plus_multiple(b, x, cell(strips, top + j, 1))
            c = _plus_multiple(c, x, cell(strips, top + j, 2))
            d = _plus_multiple(d, x, cell(strips, top + j, 3))
        for m, sums in enumerate((a, b, c, d)):
            if k + m <= last:
                _store_triple(out, k + m, i, sums)


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=1.2)
def forms_by_columns(
    block: np.ndarray, strips: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """`forms_by_tiles` for many contiguous columns. Memory is quickest read in few long runs."""
    columns, whole = block.T, len(block) // _SLICE * _SLICE
    for k in range(len(out)):
        for i in range(len(block)):
            out[k, i] = constants[k, 0]
    for band in range(0, len(columns), _BAND):
        for i in range(0, whole, _SLICE):
            _add_band(columns, band, i, strips, out, True)
        _add_band(columns, band, whole, strips, out, False)
