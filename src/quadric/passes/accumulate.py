"""The fitting pass: each class's sums and products, taken about a point near its mean."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quadric.data.device import HOST, Array, Device, to_host
from quadric.data.rows import Rows
from quadric.passes.compiled import WIDEST, copy_transposed, kernel
from quadric.passes.hashes import hashes_of
from quadric.passes.on_device import sum_on_device
from quadric.passes.threads import over_spans

_MOST_CANCELLED = 100  # how far the squares about the shift may exceed those about the mean
_CLASSES_PER_TILE = 64
_UNWEIGHTED = np.empty(0)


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
    divisor = np.where(count > 0, count, 1.0)[:, None]
    for attempts_left in (2, 1, 0):
        sums, products = _sum_about(shift, rows, codes, weights, matrices)
        with np.errstate(all="ignore"):
            squares = products.diagonal(0, 1, 2) if matrices else sums[:, 1]
            if not np.isfinite(squares.sum()):
                return None
            offset = sums[:, 0] / divisor
            lost = (offset * sums[:, 0]).reshape(len(squares), -1, rows.width).sum(axis=1)
            cancelled = lost > squares * (1 - 1 / _MOST_CANCELLED)
        if not (attempts_left and cancelled.any()):
            break
        shift = shift + offset
    return Sums(count, shift, offset, products if matrices else squares, sums[:, 2:])


def class_counts(codes: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The total weight in each class."""
    if classes == 1:
        return np.array([len(codes) if weights is None else weights.sum()], np.float64)
    if weights is None and classes <= 16 and len(codes) > 4096:  # comparing bytes beats counting
        return np.array([np.count_nonzero(codes == k) for k in range(classes)], np.float64)
    count, step = np.zeros(classes), max(1 << 16, classes)
    for start in range(0, len(codes), step):
        part = slice(start, start + step)
        count += np.bincount(codes[part], None if weights is None else weights[part], classes)
    return count


def _a_row_of_each_class(
    rows: Rows, codes: np.ndarray, count: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    length = rows.length
    if len(count) == 1 and weights is None:
        return rows.on_host(length - 1, length).copy()
    where, present = np.full(len(count), -1), count > 0
    # The last row weighs most under forgetting. A sparse look nearly always finds every class.
    looks = [(length - 1) % (step := length // 512 + 1), length, step]
    for start in range(0, length + (1 << 16), 1 << 16):
        index = np.arange(*looks)
        index = index if weights is None else index[weights[index] > 0]
        where[codes[index]] = index
        if np.count_nonzero(where >= 0) == np.count_nonzero(present):
            break
        looks = [start, min(length, start + (1 << 16)), 1]
    found = np.argsort(where)[len(count) - np.count_nonzero(present) :]
    shift = np.zeros((len(count), rows.width))
    shift[found] = rows.take(where[found])
    return shift


def _sum_about(
    shift: np.ndarray, rows: Rows, codes: np.ndarray, weights: np.ndarray | None, matrices: int
) -> tuple[np.ndarray, np.ndarray]:
    """Σ w r, Σ w r² if there are no matrices, the hashes (classes × 4 × features), and Σ w r rᵀ."""
    (classes, width), device = shift.shape, rows.device
    if device is not HOST:
        return sum_on_device(shift, rows, codes, weights, matrices)
    if classes == 1 and width <= 4 and rows.length > 8192 and weights is None and device is HOST:
        return _sum_abreast(shift, rows, codes, matrices)
    shape = (matrices, width, width) if matrices else (1, 0, 0)
    # A chunk should give each class enough rows to pay for adding a matrix. It may be a copy.
    tall = min(4 * shape[1], 4096)
    chunk = max(min(2 * classes * tall, max(1 << 21, shape[0] * width**2) // width), tall, 1)
    chunk = max(chunk, (1 << 18) // width) if device is HOST else rows.length
    tile = max((1 << 15) // width, tall, 1) if device is HOST else max(1, (1 << 27) // width)

    def add_span(start: int, stop: int) -> tuple[Array, Array]:
        totals = _Totals(device, shift, shape, tile, rows.length * width)
        with np.errstate(all="ignore"):
            for first in range(start, stop, chunk):
                part = slice(first, min(first + chunk, stop))
                weighting = None if weights is None else weights[part]
                totals.add(rows.block(first, part.stop), codes[part], weighting)
        return totals.sums, totals.products

    # Each thread has totals of its own, which for a large model would take too much memory.
    own_threads = device is HOST and shape[0] * shape[1] ** 2 <= 1 << 24
    work = rows.length * width * (4 + shape[1] / 8) if own_threads else 0
    (sums, products), *others = over_spans(add_span, rows.length, work)
    for more_sums, more_products in others:
        sums += more_sums
        products += more_products
    if device is not HOST:
        sums, products = np.array(to_host(sums)), np.require(to_host(products), requirements="W")
        sums[:, 2:] = np.nan
    return sums, products


def _sum_abreast(
    shift: np.ndarray, rows: Rows, codes: np.ndarray, matrices: int
) -> tuple[np.ndarray, np.ndarray]:
    """`_sum_about` for one narrow class. Any row of up to 8 cells costs the same, so join some."""
    width, abreast = rows.width, 8 // rows.width
    lines, left = divmod(rows.length, abreast)

    def read(start: int, stop: int) -> np.ndarray:
        block = rows.block(start * abreast, stop * abreast)
        if not block.flags.c_contiguous:
            copy_transposed(block.T, block := np.empty(block.shape), rows.length * width)
        return block.reshape(-1, abreast * width)

    wide = Rows((lines, abreast * width), read=read)
    sums, products = _sum_about(np.tile(shift, abreast), wide, codes[:lines], None, matrices)
    sums = sums.reshape(1, 4, abreast, width).sum(axis=2)
    if matrices:
        products = products.reshape(1, abreast, width, abreast, width).trace(axis1=1, axis2=3)
    if not left:
        return sums, products
    last = Rows((left, width), rows.block(rows.length - left, rows.length))
    more_sums, more_products = _sum_about(shift, last, codes[:left], None, matrices)
    return sums + more_sums, products + more_products


class _Totals:
    """Running sums on one device, in one thread."""

    def __init__(
        self,
        device: Device,
        shift: np.ndarray,
        shape: tuple[int, ...],
        tile: int,
        cells: int,
    ) -> None:
        self.device, self.tile, self.cells = device, tile, cells
        self.matrices = shape[0] if shape[1] else 0
        self.classes, self.width = shift.shape
        self.shift = device.put(shift)
        self.sums = device.zeros(self.classes, 4, self.width)
        self.products = device.zeros(*shape)
        self.spare: np.ndarray = np.empty(0)

    def add(self, block: Array, codes: np.ndarray, weights: np.ndarray | None) -> None:
        if self.device is HOST and self.products.shape[1] <= WIDEST:
            row_major = block.strides[1] == block.itemsize or self.width == 1
            dtype = block.dtype if row_major else np.dtype(np.float64)
            saving, calls = 2e-5 + 5e-9 * block.size, self.cells / max(block.size, 1)
            if compiled := kernel("summing.class_sums", dtype, saving, calls):
                rows = block if row_major else self._row_major(block)
                roots = _UNWEIGHTED if weights is None else np.sqrt(weights)
                compiled(rows, codes.astype(np.int32), roots, self.shift, self.sums, self.products)
                return
        self._add_by_tiles(
            np.ascontiguousarray(block) if self.device is HOST else block, codes, weights
        )

    def _row_major(self, block: np.ndarray) -> np.ndarray:
        if len(self.spare) < len(block):
            self.spare = np.empty(block.shape)
        copy_transposed(block.T, self.spare[: len(block)], self.cells)
        return self.spare[: len(block)]

    def _add_by_tiles(self, block: Array, codes: np.ndarray, weights: np.ndarray | None) -> None:
        device, xp = self.device, self.device.xp
        counts = class_counts(codes, self.classes, None if weights is None else weights > 0)
        # Rows without weight sort first, and are passed over.
        edges = np.cumsum([len(codes) - counts.sum(), *counts]).astype(int).tolist()
        placed = device.put(codes if weights is None else np.where(weights > 0, codes, -1))
        order = None if self.classes == 1 and not edges[0] else xp.argsort(placed, stable=True)
        weights = None if weights is None else device.put(weights)

        def taken(values: Array, span: slice) -> Array:
            return values[span, ...] if order is None else xp.take(values, order[span], axis=0)

        for span, runs in self._tiles(edges):
            residuals = self._residuals(
                taken(block, span),
                slice(runs[0][0], runs[-1][0] + 1),
                taken(placed, span),
                None if weights is None else taken(weights, span),
            )
            if self.matrices:
                for k, first, last in runs if self.matrices > 1 else [(0, 0, runs[-1][2])]:
                    run = residuals[first:last, :]
                    self.products[k, ...] += run.T @ run

    def _tiles(self, edges: list[int]) -> Iterator[tuple[slice, list[tuple[int, int, int]]]]:
        """Each tile's span of the sorted rows, and the class, start and stop of each run in it."""
        start, runs = edges[0], list[tuple[int, int, int]]()
        for k in range(self.classes):
            for first in range(edges[k], edges[k + 1], self.tile):
                last = min(first + self.tile, edges[k + 1])
                if runs and (last - start > self.tile or k - runs[0][0] >= _CLASSES_PER_TILE):
                    yield slice(start, first), runs
                    start, runs = first, []
                runs.append((k, first - start, last - start))
        if runs:
            yield slice(start, edges[-1]), runs

    def _residuals(self, rows: Array, present: slice, codes: Array, weights: Array) -> Array:
        """Add a tile of rows of the classes `present` to the sums, and return √w r."""
        device, xp = self.device, self.device.xp
        classes = xp.arange(present.start, present.stop, dtype=codes.dtype, device=device.place)
        member = device.widen(classes[:, None] == codes[None, :])
        if weights is not None:
            member *= weights
        if device is HOST:
            hashes = hashes_of(rows := device.widen(rows))
            self.sums[present, 2] += member @ hashes
            self.sums[present, 3] += member @ np.square(hashes, out=hashes)
        if classes.shape[0] == 1 and (self.width > 16 or device is not HOST):
            residuals = device.less(rows, self.shift[present, :])
        else:
            residuals = device.less(rows, xp.take(self.shift, xp.astype(codes, xp.int64), axis=0))
        self.sums[present, 0, :] += member @ residuals
        if not self.matrices:
            self.sums[present, 1, :] += member @ (residuals * residuals)
        elif weights is not None:
            residuals *= xp.sqrt(weights)[:, None]
        return residuals
