"""One thread's running sums of blocks of rows in host memory, by kernels, BLAS and NumPy."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from quadric.passes.compiled import Kernel, copy_transposed, kernel
from quadric.passes.hashes import hashes_of
from quadric.passes.runs import Runs

_PIECE = 1 << 16  # cells that stay in the cache, beside their hashes
_LONG_RUN = 1 << 12  # cells of one class that repay calls of their own
_NARROW = 7  # features up to which loops should run down the columns, even of row-major rows
_SHORT_LINE = 16  # features up to which NumPy is slow to broadcast a row
_WIDE = 160  # features past which BLAS multiplies faster than a kernel
_WIDE_COLUMNS = 400  # the same for columns, which must be transposed for BLAS

_FLOAT, _UNWEIGHTED, _ONES = np.dtype(np.float64), np.empty(0), np.ones(_PIECE)


class Totals:
    """With r = row − shift, each class's `sums` and the matrices of `products`.

    Attributes:
        sums: Classes × 4 × features: Σ w r, Σ w r² (may be 0 if there are matrices), and the
            sums of the values' hashes and of their squares.
        products: Σ w r rᵀ for each class or for all; (1, 0, 0) if there are no matrices.
    """

    def __init__(self, shift: np.ndarray, matrices: int, length: int) -> None:
        """`length` is the number of rows in the whole job, which may warrant a kernel."""
        self.shift, self.matrices, self.length = shift, matrices, length
        self.classes, self.width = classes, width = shift.shape
        self.sums = np.zeros((classes, 4, width))
        self.products = np.zeros((matrices, width, width) if matrices else (1, 0, 0))
        self._spares: dict[str, np.ndarray] = {}

    def add(self, block: np.ndarray, codes: np.ndarray, weights: np.ndarray | None) -> None:
        """Add rows of the classes `codes`."""
        by_rows = block.strides[1] == block.itemsize
        dtype, gather = block.dtype if by_rows else _FLOAT, None
        one_run = self.classes == self.matrices == 1 and weights is None
        if one_run and self.width <= _WIDE_COLUMNS and self._by_columns(block):
            if compiled := self._kernel("columns.column_sums", block.dtype, len(block)):
                compiled(block, self.shift, self.sums, self.products)
                return
        elif self.matrices and self.width > _WIDE:
            gather = self._kernel("summing.residuals", dtype, len(block))
        elif compiled := self._kernel("summing.class_sums", dtype, len(block)):
            rows, codes = block if by_rows else self._row_major(block), codes.astype(np.int32)
            compiled(rows, codes, _roots(weights), self.shift, self.sums, self.products)
            return
        runs = Runs(codes, self.classes, weights)
        if gather:
            rows = block if by_rows else self._row_major(block)
            self._add_panels(runs, partial(self._panel_by_kernel, gather, rows, _roots(weights)))
            return
        if runs.order is not None and not block.flags.c_contiguous:
            block = self._row_major(block)
        self._add_panels(runs, partial(self._panel_by_pieces, block, weights))

    def _by_columns(self, block: np.ndarray) -> bool:
        return self.width <= _NARROW or block.strides[0] == block.itemsize

    def _kernel(self, name: str, dtype: np.dtype, length: int) -> Kernel | None:
        per_cell = 4e-9 if self.products.shape[1] <= _WIDE else 2e-9
        saving = 6e-5 + per_cell * length * self.width + 5e-6 * min(self.matrices, length)
        return kernel(name, dtype, saving, self.length / length)

    def _row_major(self, block: np.ndarray) -> np.ndarray:
        rows = self._spare("rows", block.shape)
        copy_transposed(block.T, rows, self.length * self.width)
        return rows

    def _spare(self, use: str, shape: tuple[int, ...], by_columns: bool = False) -> np.ndarray:
        """Room that is used again, since fresh pages of memory cost more than the sums do."""
        cells, size = self._spares.get(use), shape[0] * shape[1]
        if cells is None or len(cells) < size:
            cells = self._spares[use] = np.empty(size)
        return np.ndarray(shape, _FLOAT, cells, order="F" if by_columns else "C")

    def _padded(self, use: str, length: int) -> np.ndarray:
        """Rows of an odd number of cache lines, which hold whole vectors and do not collide."""
        return self._spare(use, (length, 8 * ((self.width + 7) // 8 | 1)))

    @np.errstate(all="ignore")
    def _add_panels(self, runs: Runs, panel_of: Callable[[Runs, range], np.ndarray]) -> None:
        """Have the rows summed and their √w r put in tall panels, whose products are added."""
        tall = max(_PIECE // self.width, panel_height(self.products.shape[1]), 1)
        long = math.inf if self.matrices == 1 else _LONG_RUN / self.width
        for span in runs.cut(runs.whole, tall, long):
            panel = panel_of(runs, span)
            if self.matrices == 1:
                self._add_product(0, panel)
            elif self.matrices:
                classes, edges = runs.within(span)
                for k, (start, stop) in zip(classes, pairwise(edges), strict=True):
                    self._add_product(k, panel[start:stop])

    def _add_product(self, k: int, rows: np.ndarray) -> None:
        out = self._padded("product", self.width)[:, : self.width] if self.width > _WIDE else None
        self.products[k] += np.matmul(rows.T, rows, out=out)

    def _panel_by_kernel(
        self, gather: Kernel, block: np.ndarray, roots: np.ndarray, runs: Runs, span: range
    ) -> np.ndarray:
        panel = self._padded("panel", len(span))
        positions, (classes, edges) = runs.positions(span), runs.within(span)
        for k, (start, stop) in zip(classes, pairwise(edges), strict=True):
            gather(block, positions[start:stop], roots, self.shift[k:], self.sums[k], panel[start:])
        return panel[:, : self.width]

    def _panel_by_pieces(
        self, block: np.ndarray, weights: np.ndarray | None, runs: Runs, span: range
    ) -> np.ndarray:
        by_columns = runs.order is None and self._by_columns(block)
        panel = self._spare("panel", (len(span), self.width), by_columns)
        for piece in runs.cut(span, max(_PIECE // self.width, 1), _LONG_RUN / self.width):
            out = panel[piece.start - span.start : piece.stop - span.start]
            weighting = None if weights is None else weights[runs.positions(piece)]
            self._add_piece(runs.taken(block, piece, out), *runs.within(piece), weighting, out)
        return panel

    def _add_piece(
        self,
        rows: np.ndarray,
        classes: list[int],
        edges: list[int],
        weights: np.ndarray | None,
        out: np.ndarray,
    ) -> None:
        """Add runs of rows of those `classes` to the sums, and put their √w r in `out`."""
        by_columns = out.strides[1] != out.itemsize
        spare, summed = self._spare("piece", rows.shape, by_columns), _summing(edges, weights)
        chosen = slice(classes[0], classes[0] + 1) if len(classes) == 1 else np.array(classes)
        shift, sums = self.shift[chosen], np.zeros((len(classes), 4, self.width))
        if len(classes) > 1 or (1 < self.width <= _SHORT_LINE and not by_columns):
            shift = shift.repeat([stop - start for start, stop in pairwise(edges)], axis=0)
        hashes = hashes_of(rows.T, spare.T).T if by_columns else hashes_of(rows, spare)
        sums[:, 2] = summed(hashes)
        sums[:, 3] = summed(np.square(hashes, out=spare))
        sums[:, 0] = summed(np.subtract(rows, shift, out=out))
        if not self.matrices:
            sums[:, 1] = summed(np.square(out, out=spare))
        elif weights is not None:
            out *= np.sqrt(weights)[:, None]
        self.sums[chosen] += sums


def panel_height(size: int) -> int:
    """The rows that repay adding their product to a matrix of that size."""
    return min(8 * size, 4096)


def _roots(weights: np.ndarray | None) -> np.ndarray:
    return _UNWEIGHTED if weights is None else np.sqrt(weights)


def _summing(edges: list[int], weights: np.ndarray | None) -> Callable[[np.ndarray], np.ndarray]:
    """What takes rows to the weighted sum of each run between `edges`."""
    if len(edges) == 2:
        return (_ONES[: edges[1]] if weights is None else weights).__matmul__
    starts = np.array(edges[:-1])
    if weights is None:
        return lambda values: np.add.reduceat(values, starts)
    return lambda values: np.add.reduceat(values * weights[:, None], starts)
