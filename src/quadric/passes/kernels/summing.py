"""The kernels of the fitting pass."""

from typing import Any

import numpy as np
from numba import types

from quadric.passes.kernels.jit import BLOCK, GIVEN, MATRIX, STACK, inlined, read_only, takes
from quadric.passes.kernels.lanes import (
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
from quadric.passes.kernels.tiles import AHEAD, scratch

_FEW_CLASSES = 5
_PANEL = 128  # rows multiplied together
_CACHED = 1 << 15  # cells
_ROOTS = read_only(types.float64, 1)


@inlined
def _sort_by_class(
    codes: np.ndarray, roots: np.ndarray, order: np.ndarray, ends: np.ndarray
) -> None:
    """Sort the rows that have weight by class into `order`, and note where each class `ends`.

    `order` has a place to spare.
    """
    if len(ends) <= _FEW_CLASSES + 1 and not len(roots):
        # A sweep for each class keeps its count in a register, and so never waits for memory.
        at = 0
        for k in range(len(ends) - 1):
            for i in range(len(codes)):
                order[np.uintp(at)] = i
                at += codes[i] == k
            ends[k] = at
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


@inlined
def _gather_lanes(
    block: np.ndarray,
    order: np.ndarray,
    span: tuple[int, int, int],
    j: int,
    roots: np.ndarray,
    shift: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    plain: bool,
) -> None:
    """`_gather` for a vector of columns from j on. If `plain`, it is whole and has no weights."""
    (start, first, stop), last = span, len(order) - 1
    # Memory is fastest read in order, so while the cache holds this block, the next is asked for.
    cached = block.size <= _CACHED
    origin, root = load(shift, 0, j), repeated(1.0)
    total = squares = hashes = hash_squares = repeated(0.0)
    for i in range(first, stop):
        row = order[np.uintp(i)]
        later = len(block) + i if cached else order[np.uintp(min(i + stop - first, last))]
        prefetch(block, later, j)
        if not plain and len(roots):
            root = repeated(roots[np.uintp(row)])
        values = load_whole(block, row, j) if plain else load(block, row, j)
        residual, hashed = (values - origin) * root, hashes_of(values) * root
        if len(out):
            store_whole(out, i - start, j, residual)
        total, squares = total + residual * root, squares + residual * residual
        hashes, hash_squares = hashes + hashed * root, hash_squares + hashed * hashed
    for m, more in enumerate((total, squares, hashes, hash_squares)):
        store(sums, m, j, load(sums, m, j) + more)


@inlined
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
    """Add one class's rows order[start:stop] to its `sums`, and put √w (row − shift) in `out`.

    Each row of `out` has room for whole vectors.
    """
    width = block.shape[1]
    step = max(4, AHEAD // max(width, 8))
    for first in range(start, stop, step):
        span = start, first, min(first + step, stop)
        for j in range(0, width, LANES):
            # Each call is compiled for its own constant.
            if j + LANES <= width and not len(roots):
                _gather_lanes(block, order, span, j, roots, shift, sums, out, True)
            else:
                _gather_lanes(block, order, span, j, roots, shift, sums, out, False)


@takes(BLOCK, read_only(types.intp, 1), _ROOTS, GIVEN, MATRIX, MATRIX, seconds=1.0)
def residuals(
    block: np.ndarray,
    order: np.ndarray,
    roots: np.ndarray,
    shift: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """`_gather`, for rows so wide that BLAS multiplies them faster than `class_sums` does."""
    _gather(block, order, 0, len(order), roots, shift, sums, out)


@inlined
def _products(panel: np.ndarray, i: int, j: int, used: int) -> Any:
    """panel[:used, i : i + 8].T @ panel[:used, j : j + LANES], in eight registers."""
    a = b = c = d = e = f = g = h = repeated(0.0)
    for n in range(used):
        x = load_whole(panel, n, j)
        a, b = a + x * cell(panel, n, i), b + x * cell(panel, n, i + 1)
        c, d = c + x * cell(panel, n, i + 2), d + x * cell(panel, n, i + 3)
        e, f = e + x * cell(panel, n, i + 4), f + x * cell(panel, n, i + 5)
        g, h = g + x * cell(panel, n, i + 6), h + x * cell(panel, n, i + 7)
    return a, b, c, d, e, f, g, h


@inlined
def _add_lower(matrix: np.ndarray, panel: np.ndarray, used: int) -> None:
    """matrix += panel[:used].T @ panel[:used], in the blocks that meet the lower triangle."""
    for i in range(0, len(matrix), 8):
        for j in range(0, min(i + 8, len(matrix)), LANES):
            for m in range(8):
                prefetch(matrix, i + m, j + LANES - 1)
            for m, more in enumerate(_products(panel, i, j, used)):
                store(matrix, i + m, j, load(matrix, i + m, j) + more)


@inlined
def _mirror_lower(matrices: np.ndarray) -> None:
    """Copy the blocks below each matrix's diagonal to their places above it."""
    for matrix in matrices:
        for i in range(0, len(matrix), LANES):
            for j in range(0, i, LANES):
                transpose(matrix, i, j, matrix, j, i)


@takes(BLOCK, read_only(types.int32, 1), _ROOTS, GIVEN, STACK, STACK, seconds=3.5)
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
    order, ends = np.zeros(min(chunk, len(block)) + 1, np.intp), np.empty(classes + 1, np.intp)
    panel, used = scratch(_PANEL * (size > 0), size), 0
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
