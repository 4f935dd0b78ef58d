"""Inner loops for Numba. Each does what a few NumPy calls beside its caller do, in one sweep.

They share a file because Numba's cache notices edits to a function's own file only. A `block`'s
rows or columns are contiguous.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from quadric.passes.jit import jit
from quadric.passes.lanes import (
    LANES,
    cell,
    hashes_of,
    load,
    load_whole,
    prefetch,
    repeated,
    store,
    store_whole,
    transpose,
)

# Full fastmath would assume that nothing is NaN, and gaps are found by their NaN results.
_FASTMATH = {"reassoc", "contract"}
_inlined = register_jitable(fastmath=_FASTMATH, error_model="numpy", forceinline=True)

_TILE = 40  # rows scored together: an odd number of cache lines, which keeps features apart
_PANEL = 128  # rows multiplied together
_BAND = 256  # columns of a panel that stay in the cache
_CACHED = 1 << 15  # cells
_AHEAD = 2048  # cells: far enough for memory to answer in time


@_inlined
def _scratch(rows: int, width: int) -> np.ndarray:
    """Zeros whose rows are an odd number of whole cache lines, with room for `width`."""
    line = 8 * ((width + 7) // 8 | 1)
    cells = np.zeros(rows * line + 8)
    start = -np.intp(cells.ctypes.data) % 64 // 8
    return cells[start : start + rows * line].reshape(rows, line)


@_inlined
def _products(left: np.ndarray, top: int, i: int, right: np.ndarray, j: int, depth: int) -> Any:
    """left[top : top + depth, i : i + 8].T @ right[:depth, j : j + LANES], in eight registers."""
    a = b = c = d = e = f = g = h = repeated(0.0)
    for m in range(depth):
        x, n = load_whole(right, m, j), top + m
        a, b = a + x * cell(left, n, i), b + x * cell(left, n, i + 1)
        c, d = c + x * cell(left, n, i + 2), d + x * cell(left, n, i + 3)
        e, f = e + x * cell(left, n, i + 4), f + x * cell(left, n, i + 5)
        g, h = g + x * cell(left, n, i + 6), h + x * cell(left, n, i + 7)
    return a, b, c, d, e, f, g, h


@_inlined
def _sort_by_class(
    codes: np.ndarray, roots: np.ndarray, order: np.ndarray, ends: np.ndarray
) -> None:
    """Sort the rows that have weight by class into `order`, and note where each class `ends`."""
    if len(ends) == 2 and not len(roots):
        for i in range(len(codes)):
            order[i] = i
        ends[0] = len(codes)
        return
    for k in range(len(ends)):
        ends[k] = 0
    for i in range(len(codes)):
        ends[np.uintp(codes[i] + 1)] += not len(roots) or roots[i] > 0
    for k in range(1, len(ends)):
        ends[k] += ends[k - 1]
    for i in range(len(codes)):
        if not len(roots) or roots[i] > 0:
            code = np.uintp(codes[i])
            order[np.uintp(ends[code])] = i
            ends[code] += 1


@_inlined
def _gather(
    block: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    roots: np.ndarray,
    shift: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one class's rows order[start:stop] to its `sums`, and put √w (row − shift) in `out`."""
    step, last = max(4, _AHEAD // max(block.shape[1], 8)), len(order) - 1
    # Memory is fastest read in order, so while the cache holds this block, the next is asked for.
    cached = block.size <= _CACHED
    for first in range(start, stop, step):
        for j in range(0, block.shape[1], LANES):
            origin, root = load(shift, 0, j), repeated(1.0)
            total = squares = hashes = hash_squares = repeated(0.0)
            for i in range(first, min(first + step, stop)):
                row, later = order[np.uintp(i)], order[np.uintp(min(i + step, last))]
                prefetch(block, len(block) + i if cached else later, j)
                if len(roots):
                    root = repeated(roots[np.uintp(row)])
                values = load(block, row, j)
                residual, hashed = (values - origin) * root, hashes_of(values) * root
                if len(out):
                    store_whole(out, i - start, j, residual)
                total, squares = total + residual * root, squares + residual * residual
                hashes, hash_squares = hashes + hashed * root, hash_squares + hashed * hashed
            for m, more in enumerate((total, squares, hashes, hash_squares)):
                store(sums, m, j, load(sums, m, j) + more)


@_inlined
def _add_lower(matrix: np.ndarray, panel: np.ndarray, used: int) -> None:
    """matrix += panel[:used].T @ panel[:used], in the blocks that meet the lower triangle."""
    for band in range(0, len(matrix), _BAND):
        for i in range(band, len(matrix), 8):
            for j in range(band, min(i + 8, band + _BAND, len(matrix)), LANES):
                for m in range(8):
                    prefetch(matrix, i + m, j + LANES - 1)
                for m, more in enumerate(_products(panel, 0, i, panel, j, used)):
                    store(matrix, i + m, j, load(matrix, i + m, j) + more)


@_inlined
def _mirror_lower(matrices: np.ndarray) -> None:
    """Copy the blocks below each matrix's diagonal to their places above it."""
    for matrix in matrices:
        for i in range(0, len(matrix), LANES):
            for j in range(0, i, LANES):
                transpose(matrix, i, j, matrix, j, i)


def class_sums(
    block: np.ndarray,
    codes: np.ndarray,
    roots: np.ndarray,
    shifts: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add row-major rows, of weights `roots`² if there are any, to `sums` and `products`.

    `products` has a matrix for each class, one for all, or one of size 0. Each chunk of rows is
    sorted by class. A class's residuals go into a panel, which is multiplied out when it is full
    or when the next rows belong to another matrix.
    """
    (classes, width), size, own_matrices = shifts.shape, products.shape[1], len(products) > 1
    chunk = max(_CACHED // max(width, 8), classes * (64 if own_matrices else 8), size)
    order, ends = np.zeros(min(chunk, len(block)), np.intp), np.empty(classes + 1, np.intp)
    panel, used = _scratch(_PANEL * (size > 0), size), 0
    for first in range(0, len(block), chunk):
        part, start = slice(first, first + chunk), 0
        rows, weighting = block[part], roots[part]
        _sort_by_class(codes[part], weighting, order, ends)
        for k in range(classes):
            matrix, end = products[k if own_matrices else 0], ends[k]
            while start < end:
                stop = min(start + _PANEL - used, end)
                _gather(rows, order, start, stop, weighting, shifts[k:], sums[k], panel[used:])
                used, start = used + stop - start, stop
                if used == _PANEL or (own_matrices and start == end):
                    _add_lower(matrix, panel, used)
                    used = 0
    if used:
        _add_lower(products[0], panel, used)
    _mirror_lower(products)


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
        for i in range(0, height, LANES):
            for j in range(band, min(band + 64, width), LANES):
                for m in range(i, min(i + LANES, height)):
                    prefetch(source, m, j + 64)
                transpose(source, i, j, out, j, i)


@_inlined
def _load_tile(block: np.ndarray, columns: np.ndarray, start: int, tile: np.ndarray) -> None:
    """tile = block[start : start + _TILE].T, with zeros past the block's end."""
    width = block.shape[1]
    if block.strides[0] == block.itemsize:
        for j in range(width):
            for i in range(0, _TILE, LANES):
                prefetch(columns, j, start + i + 2 * _TILE)
                store_whole(tile, j, i, load(columns, j, start + i))
        return
    ahead = max(LANES, _AHEAD // max(width, 8))
    for i in range(0, _TILE, LANES):
        for j in range(0, width, LANES):
            for m in range(LANES):
                prefetch(block, start + i + ahead + m, j)
            transpose(block, start + i, j, tile, j, i)


@_inlined
def _add_by_columns(columns: np.ndarray, forms: np.ndarray, out: np.ndarray) -> None:
    """out += forms @ columns, reading four whole columns at a time."""
    whole, last = columns.shape[1] // LANES * LANES, len(columns) - 1
    for j in range(0, len(columns), 4):
        m, n, o = min(j + 1, last), min(j + 2, last), min(j + 3, last)  # forms are 0 past the last
        for k in range(len(out)):
            a, b = cell(forms, k, j), cell(forms, k, j + 1)
            c, d = cell(forms, k, j + 2), cell(forms, k, j + 3)
            for i in range(0, whole, LANES):
                prefetch(columns, j + 4 + i // LANES % 4, i)
                near = a * load_whole(columns, j, i) + b * load_whole(columns, m, i)
                far = c * load_whole(columns, n, i) + d * load_whole(columns, o, i)
                store_whole(out, k, i, load_whole(out, k, i) + near + far)
    for k in range(len(out)):
        for j in range(len(columns)):
            rest = cell(forms, k, j) * load(columns, j, whole)
            store(out, k, whole, load(out, k, whole) + rest)


@_inlined
def _add_by_rows(block: np.ndarray, forms: np.ndarray, out: np.ndarray) -> None:
    """out += forms @ block.T, as dot products."""
    whole, totals = block.shape[1] // LANES * LANES, _scratch(1, LANES)
    ahead = _AHEAD // block.shape[1] + 1
    for i in range(len(block)):
        for k in range(len(out)):
            total = load(block, i, whole) * load_whole(forms, k, whole)
            for j in range(0, whole, LANES):
                prefetch(block, i + ahead, j)
                total += load_whole(block, i, j) * load_whole(forms, k, j)
            store_whole(totals, 0, 0, total)
            product = 0.0
            for m in range(LANES):
                product += totals[0, m]
            out[k, i] += product


def linear_forms(
    block: np.ndarray, strips: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """out = matrix @ block.T + constants. `strips` stacks each eight forms' transpose, d × 8."""
    width, columns = block.shape[1], block.T
    by_columns = block.strides[0] == block.itemsize
    if len(out) <= 8 and width >= (8 if by_columns else 6 * len(out)) * len(out):
        # Few forms of many features would not repay the copy into a tile.
        forms, first = _scratch(len(out), width + 8), 1 if len(out) > 1 else 0
        for k in range(len(out)):
            for j in range(width):
                forms[k, j] = strips[j, k]
                first *= forms[0, j] == 0  # of two classes' forms, the first is a constant
            for i in range(len(block)):
                out[k, i] = constants[k, 0]
        if by_columns:
            _add_by_columns(columns, forms[first:], out[first:])
        else:
            _add_by_rows(block, forms[first:], out[first:])
        return
    tile = _scratch(width + 7, _TILE)
    for start in range(0, len(block), _TILE):
        _load_tile(block, columns, start, tile)
        for k in range(0, len(out), 8):
            for i in range(0, min(_TILE, len(block) - start), LANES):
                for m, form in enumerate(_products(strips, k // 8 * width, 0, tile, i, width)):
                    if k + m < len(out):
                        store(out, k + m, start + i, form + cell(constants, k + m, 0))


def distances(block: np.ndarray, centres: np.ndarray, strips: np.ndarray, out: np.ndarray) -> None:
    """out[k, i] = |factor_k (block[i] − centres[k])|².

    `strips` stacks the transpose of each eight rows of each triangle, cut where its zeros begin.
    """
    width, columns = block.shape[1], block.T
    tile, centred = _scratch(width + 7, _TILE), _scratch(width, _TILE)
    totals = _scratch(1, _TILE)
    for start in range(0, len(block), _TILE):
        _load_tile(block, columns, start, tile)
        top, used = 0, min(_TILE, len(block) - start)
        for k in range(len(centres)):
            for j in range(width):
                for i in range(0, _TILE, LANES):
                    store_whole(centred, j, i, load_whole(tile, j, i) - cell(centres, k, j))
            for j in range(0, width, 8):
                depth = min(j + 8, width)
                for i in range(0, used, LANES):
                    total = load_whole(totals, 0, i) if j else repeated(0.0)
                    for whitened in _products(strips, top, 0, centred, i, depth):
                        total += whitened * whitened
                    store_whole(totals, 0, i, total)
                top += depth
            for i in range(0, used, LANES):
                store(out, k, start + i, load_whole(totals, 0, i))


def diagonal_distances(
    block: np.ndarray, centres: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """out[k, i] = |factors[k] * (block[i] − centres[k])|²."""
    width, columns = block.shape[1], block.T
    tile, totals = _scratch(width + 7, _TILE), _scratch(1, _TILE)
    for start in range(0, len(block), _TILE):
        _load_tile(block, columns, start, tile)
        for k in range(len(centres)):
            for i in range(0, _TILE, LANES):
                store_whole(totals, 0, i, repeated(0.0))
            for j in range(width):
                centre, factor = cell(centres, k, j), cell(factors, k, j)
                for i in range(0, _TILE, LANES):
                    whitened = (load_whole(tile, j, i) - centre) * factor
                    store_whole(totals, 0, i, load_whole(totals, 0, i) + whitened * whitened)
            for i in range(0, _TILE, LANES):
                store(out, k, start + i, load_whole(totals, 0, i))


@_inlined
def _exp_of_negative(x: float) -> float:
    """exp(x) for x ≤ 0 to 1e-13, in arithmetic that vectorises as the C library's does not."""
    twos = np.floor(max(x, -709.0) * 1.4426950408889634 + 0.5)
    r = max(x, -709.0) - twos * 0.6931471805599453
    series = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r / 479001600)))
    series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * series)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * series)))
    return series * np.int64(np.int64(np.int32(twos) + 1023) << 52).view(np.float64)


def exp_of_negatives(values: np.ndarray) -> None:
    """values = exp(values), none of which is positive."""
    for i in range(len(values)):
        values[i] = _exp_of_negative(values[i])


def first_largest(scores: np.ndarray, out: np.ndarray) -> None:
    """out[i] = argmax(scores[:, i])."""
    top = scores[0].copy()
    out[:] = 0
    for k in range(1, len(scores)):
        for i in range(len(out)):
            better = scores[k, i] > top[i]
            top[i] = scores[k, i] if better else top[i]
            out[i] = k if better else out[i]


def build(name: str, dtype: np.dtype) -> Callable[..., Any]:
    """Compile a kernel for one declared signature, or load it from Numba's cache."""

    def read(element: Any, dimensions: int, layout: Any = "C") -> Any:
        return types.Array(element, dimensions, layout, readonly=True)

    real, block = types.float64, read(numba.from_dtype(dtype), 2, "A")
    given, matrix, stack = read(real, 2), real[:, ::1], real[:, :, ::1]
    arguments = {
        "class_sums": (block, read(types.int32, 1), read(real, 1), given, stack, stack),
        "transposed": (block, matrix),
        "linear_forms": (block, given, given, matrix),
        "distances": (block, given, given, matrix),
        "diagonal_distances": (block, given, given, matrix),
        "exp_of_negatives": (real[::1],),
        "first_largest": (given, types.intp[::1]),
    }[name]
    signature = types.void(*arguments)
    return jit(globals()[name], signature, nogil=True, fastmath=_FASTMATH, error_model="numpy")
