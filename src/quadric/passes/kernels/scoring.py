"""The kernels of the scoring pass."""

import numpy as np
from numba import types

from quadric.passes.kernels.jit import BLOCK, GIVEN, MATRIX, VECTOR, inlined, takes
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
from quadric.passes.kernels.tiles import AHEAD, scratch, strip_products

_TILE = 40  # rows scored together: an odd number of cache lines, which keeps features apart


@inlined
def _load_tile(block: np.ndarray, columns: np.ndarray, start: int, tile: np.ndarray) -> None:
    """tile = block[start : start + _TILE].T, with zeros past the block's end."""
    width = block.shape[1]
    if block.strides[0] == block.itemsize:
        for j in range(width):
            for i in range(0, _TILE, LANES):
                prefetch(columns, j, start + i + 2 * _TILE)
                store_whole(tile, j, i, load(columns, j, start + i))
        return
    ahead = max(LANES, AHEAD // max(width, 8))
    for i in range(0, _TILE, LANES):
        for j in range(0, width, LANES):
            for m in range(LANES):
                prefetch(block, start + i + ahead + m, j)
            transpose(block, start + i, j, tile, j, i)


@inlined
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


@inlined
def _add_by_rows(block: np.ndarray, forms: np.ndarray, out: np.ndarray) -> None:
    """out += forms @ block.T, as dot products."""
    whole, totals = block.shape[1] // LANES * LANES, scratch(1, LANES)
    ahead = AHEAD // block.shape[1] + 1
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


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=2.0)
def linear_forms(
    block: np.ndarray, strips: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """out = matrix @ block.T + constants. `strips` stacks each eight forms' transpose, d × 8."""
    width, columns = block.shape[1], block.T
    by_columns = block.strides[0] == block.itemsize
    if len(out) <= 8 and width >= (8 if by_columns else 6 * len(out)) * len(out):
        # Few forms of many features would not repay the copy into a tile.
        forms, first = scratch(len(out), width + 8), 1 if len(out) > 1 else 0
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
    tile = scratch(width + 7, _TILE)
    for start in range(0, len(block), _TILE):
        _load_tile(block, columns, start, tile)
        for k in range(0, len(out), 8):
            for i in range(0, min(_TILE, len(block) - start), LANES):
                for m, form in enumerate(strip_products(strips, k // 8 * width, 0, tile, i, width)):
                    if k + m < len(out):
                        store(out, k + m, start + i, form + cell(constants, k + m, 0))


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=1.2)
def distances(block: np.ndarray, centres: np.ndarray, strips: np.ndarray, out: np.ndarray) -> None:
    """out[k, i] = |factor_k (block[i] − centres[k])|².

    `strips` stacks the transpose of each eight rows of each triangle, cut where its zeros begin.
    """
    width, columns = block.shape[1], block.T
    tile, centred = scratch(width + 7, _TILE), scratch(width, _TILE)
    totals = scratch(1, _TILE)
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
                    for whitened in strip_products(strips, top, 0, centred, i, depth):
                        total += whitened * whitened
                    store_whole(totals, 0, i, total)
                top += depth
            for i in range(0, used, LANES):
                store(out, k, start + i, load_whole(totals, 0, i))


@takes(BLOCK, GIVEN, GIVEN, MATRIX, seconds=0.8)
def diagonal_distances(
    block: np.ndarray, centres: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """out[k, i] = |factors[k] * (block[i] − centres[k])|²."""
    width, columns = block.shape[1], block.T
    tile, totals = scratch(width + 7, _TILE), scratch(1, _TILE)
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


@inlined
def _exp_of_negative(x: float) -> float:
    """exp(x) for x ≤ 0 to 1e-13, in arithmetic that vectorises as the C library's does not."""
    twos = np.floor(max(x, -709.0) * 1.4426950408889634 + 0.5)
    r = max(x, -709.0) - twos * 0.6931471805599453
    series = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r / 479001600)))
    series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * series)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * series)))
    return series * np.int64(np.int64(np.int32(twos) + 1023) << 52).view(np.float64)


@takes(VECTOR, seconds=0.2)
def exp_of_negatives(values: np.ndarray) -> None:
    """values = exp(values), none of which is positive."""
    for i in range(len(values)):
        values[i] = _exp_of_negative(values[i])


@takes(GIVEN, types.intp[::1], seconds=0.4)
def first_largest(scores: np.ndarray, out: np.ndarray) -> None:
    """out[i] = argmax(scores[:, i])."""
    top = scores[0].copy()
    out[:] = 0
    for k in range(1, len(scores)):
        for i in range(len(out)):
            better = scores[k, i] > top[i]
            top[i] = scores[k, i] if better else top[i]
            out[i] = k if better else out[i]
