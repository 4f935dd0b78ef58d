"""The fitting pass: each class's sums and products, taken about a point near its mean."""

import math
from typing import NamedTuple

import numpy as np

from quadric.data.device import HOST
from quadric.data.rows import Rows
from quadric.passes.on_device import sum_on_device
from quadric.passes.threads import over_spans
from quadric.passes.totals import Totals, panel_height

_MOST_CANCELLED = 100  # how far the squares about the shift may exceed those about the mean
_TINIEST = math.ulp(0.0)


class Sums(NamedTuple):
    """With r = row − shift: each class's weight, mean of r, and Σ w r rᵀ or its diagonal.

    `hashes` (classes × 2 × features) sums each value's hash and its square; NaN where unknown.
    """

    weight: np.ndarray
    shift: np.ndarray
    offset: np.ndarray
    products: np.ndarray
    hashes: np.ndarray


def accumulate(
    rows: Rows, codes: np.ndarray, classes: int, weights: np.ndarray | None, matrices: int
) -> Sums | None:
    """Sum the rows, of which row i belongs to class `codes[i]`; None if a sum is not finite.

    Products go into that many `matrices`: one for each class, one for all, or none.
    Rows of weight 0 are not read. The shift is a row of the class, so that a constant column
    gives exactly 0. Should that row be an outlier, the pass is repeated about the mean.
    """
    count = class_counts(codes, classes, weights)
    shift = _a_row_of_each_class(rows, codes, count, weights)
    for attempts_left in (2, 1, 0):
        sums, products = _sum_about(shift, rows, codes, weights, matrices)
        squares = products.diagonal(0, 1, 2) if matrices else sums[:, 1]
        if (found := _offset(count, sums[:, 0], squares)) is None:
            return None
        offset, cancels = found
        if not (attempts_left and cancels):
            break
        shift = shift + offset
    return Sums(count, shift, offset, products if matrices else squares, sums[:, 2:])


@np.errstate(all="ignore")
def _offset(
    count: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, bool] | None:
    """Each class's mean of r, and whether taking it out cancels the squares; None if not finite."""
    if not math.isfinite(np.add.reduce(squares, None)):
        return None
    offset = sums / np.maximum(count, _TINIEST)[:, None]
    lost = offset * sums
    lost = lost if len(lost) == len(squares) else lost.sum(axis=0)
    return offset, bool(np.count_nonzero(lost > squares * (1 - 1 / _MOST_CANCELLED)))


def class_counts(codes: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The total weight in each class."""
    if classes == 1:
        return np.array([len(codes) if weights is None else weights.sum()], np.float64)
    if weights is None and classes <= 16 and len(codes) > 4096:  # comparing bytes beats counting
        return np.array([np.count_nonzero(codes == k) for k in range(classes)], np.float64)
    if len(codes) <= (step := max(1 << 16, classes)):
        return np.bincount(codes, weights, classes).astype(np.float64)
    count = np.zeros(classes)
    for start in range(0, len(codes), step):
        part = slice(start, start + step)
        count += class_counts(codes[part], classes, None if weights is None else weights[part])
    return count


def _a_row_of_each_class(
    rows: Rows, codes: np.ndarray, count: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    length = rows.length
    if len(count) == 1 and weights is None:
        return rows.on_host(length - 1, length).copy()
    after, present = np.zeros(len(count), np.intp), np.count_nonzero(count)  # a row's place + 1
    # The last row weighs most under forgetting. A sparse look nearly always finds every class.
    looks = [(length - 1) % (step := length // 512 + 1), length, step]
    for start in range(0, length + (1 << 16), 1 << 16):
        index = np.arange(*looks)
        index = index if weights is None else index[weights[index] > 0]
        after[codes[index]] = index + 1
        if np.count_nonzero(after) == present:
            break
        looks = [start, min(length, start + (1 << 16)), 1]
    if present == len(count):
        return rows.take(after - 1)
    shift, found = np.zeros((len(count), rows.width)), after > 0
    shift[found] = rows.take(after[found] - 1)
    return shift


def _sum_about(
    shift: np.ndarray, rows: Rows, codes: np.ndarray, weights: np.ndarray | None, matrices: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `sums` and `products` of `Totals`."""
    if rows.device is not HOST:
        return sum_on_device(shift, rows, codes, weights, matrices)
    (classes, width), length = shift.shape, rows.length
    size, chunk = width if matrices else 0, _chunk_length(rows, classes, matrices)

    def add_span(start: int, stop: int) -> Totals:
        totals = Totals(shift, matrices, length)
        for first in range(start, stop, chunk):
            part = slice(first, min(first + chunk, stop))
            weighting = None if weights is None else weights[part]
            totals.add(rows.block(first, part.stop), codes[part], weighting)
        return totals

    # Each thread has totals of its own, which for a large model would take too much memory.
    work = length * width * (4 + size / 8) if matrices * size**2 <= 1 << 24 else 0
    totals, *others = over_spans(add_span, length, work)
    for more in others:
        with np.errstate(all="ignore"):
            totals.sums += more.sums
            totals.products += more.products
    return totals.sums, totals.products


def _chunk_length(rows: Rows, classes: int, matrices: int) -> int:
    """Rows enough for each class to repay adding to its matrix, or its sums."""
    least = (1 << 18) // rows.width + 1
    if rows.length <= least:
        return least
    tall = panel_height(rows.width) if matrices else 0
    wanted = classes * max(tall, 16) if matrices > 1 else 16 * classes
    if not rows.lie_in_rows():  # then a chunk may be a copy, which should not outgrow the model
        wanted = min(wanted, max(1 << 21, matrices * rows.width**2) // rows.width)
    return max(wanted, tall, least)
