"""The kernel that solves each row's small system for its gaps.

Its loops are a few steps long, so positions are unsigned: Numba would test others for wrapping.
"""

import numpy as np
from numba import types

from quadric.passes.kernels.jit import GIVEN, MATRIX, inlined, read_only, takes
from quadric.passes.kernels.lanes import LANES, load, load_whole, store_whole
from quadric.passes.kernels.tiles import scratch

_POSITIONS = read_only(types.uintp, 1)
_ONE = np.uintp(1)


@inlined
def _dot(left: np.ndarray, i: np.intp, right: np.ndarray, m: np.intp, room: np.ndarray) -> float:
    whole = left.shape[1] // LANES * LANES
    products = load(left, i, whole) * load(right, m, whole)
    for j in range(0, whole, LANES):
        products += load_whole(left, i, j) * load_whole(right, m, j)
    store_whole(room, 0, 0, products)
    total = 0.0
    for lane in range(LANES):
        total += room[0, lane]
    return total


@inlined
def _factorise(
    lines: np.ndarray, top: np.uintp, columns: np.ndarray, size: np.uintp, factor: np.ndarray
) -> tuple[float, float]:
    """P_mm = L D Lᵀ, with L below `factor`'s diagonal, 1/D on it, and D Lᵀ above it.

    Gives ln|P_mm|, and the least share that a pivot has of its entry in P.
    """
    log_determinant, product, least = 0.0, 1.0, 1.0
    for a in range(size):
        pivot = entry = lines[top + columns[a], columns[a]]
        for b in range(a):
            rest = lines[top + columns[a], columns[b]]
            for c in range(b):
                rest -= factor[b, c] * factor[c, a]
            factor[b, a], factor[a, b] = rest, rest * factor[b, b]
            pivot -= rest * factor[a, b]
        factor[a, a], least = 1 / pivot, np.minimum(least, pivot / entry)
        if 1e-100 < pivot < 1e100 and 1e-200 < product < 1e200:  # logarithms are slow
            product *= pivot
        else:
            log_determinant += np.log(pivot)
    return log_determinant + np.log(product), least


@inlined
def _substitute(
    factor: np.ndarray, size: np.uintp, sides: np.ndarray, k: int, first: np.uintp
) -> None:
    """Multiply sides[k, first : first + size] by P_mm⁻¹."""
    for a in range(size):
        for b in range(a):
            sides[k, first + a] -= factor[a, b] * sides[k, first + b]
    for done in range(size):
        last = size - _ONE - done
        sides[k, first + last] *= factor[last, last]
        for b in range(last + _ONE, size):
            sides[k, first + last] -= factor[b, last] * sides[k, first + b]


@takes(GIVEN, GIVEN, *[_POSITIONS] * 4, MATRIX, MATRIX, MATRIX, seconds=1.0)
def solve(
    rows: np.ndarray,
    lines: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    sides: np.ndarray,
    log_determinants: np.ndarray,
    least_pivots: np.ndarray,
) -> None:
    """`Marginals._solve` for the `chosen` rows, by ascending size. `lines` stacks each P_k."""
    largest = np.intp(sizes[chosen[-1]])
    factor, own, room = np.empty((largest, largest)), np.empty(largest, np.uintp), scratch(1, LANES)
    for k in range(len(log_determinants)):
        top = np.uintp(k * rows.shape[1])
        for i in chosen:
            first, size = starts[i], sizes[i]
            for a in range(size):
                own[a] = columns[first + a]
                sides[k, first + a] -= _dot(rows, np.intp(i), lines, np.intp(top + own[a]), room)
            log_determinants[k, i], least_pivots[k, i] = _factorise(lines, top, own, size, factor)
            for side in range(k, len(sides), len(log_determinants)):
                _substitute(factor, size, sides, side, first)
