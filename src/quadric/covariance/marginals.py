"""Distances of the observed parts of many rows at once, however their gaps are scattered.

`conditioning` has the formulas, and serves every covariance a class and a pattern at a time. Here
all classes go together, and gaps start at a common origin amid the centres. That cancels digits if
the centres are `FAR` apart, or if a row's gaps nearly determine each other: those are left to it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quadric.covariance.conditioning import Gaps
from quadric.data.labels import by_class
from quadric.lazy import cached
from quadric.passes.compiled import kernel
from quadric.passes.distances import Distances

_MOST_GAPS = 16  # in a row; with more, a factorisation for each pattern does better
_LEAST_PIVOT = 1e-4  # the share of a gap's precision that must outlast those before it
_CACHED = 1 << 17  # cells


class Observed(NamedTuple):
    """Of some rows: their distances, and ln|P_mm| of their gaps, both classes × rows.

    The values of a row that is not `solved` mean nothing.
    """

    distances: np.ndarray
    log_determinants: np.ndarray
    solved: np.ndarray


class Marginals:
    """For the classes of some complete rows' `distances`."""

    def __init__(self, distances: Distances) -> None:
        self._complete, self._factors = distances, distances.factors
        self._apart = distances.centres - distances.origin

    def __call__(self, rows: np.ndarray, gaps: Gaps) -> Observed:
        """Each of the rows (overwritten, and in C order) has a gap."""
        rows -= self._complete.origin
        rows.put(gaps.cells, 0)
        if self._complete.diagonal:
            return self._independent(rows, gaps)
        return self._shared(rows, gaps) if self._complete.shared else self._own(rows, gaps)

    def _independent(self, rows: np.ndarray, gaps: Gaps) -> Observed:
        """A gap at the origin adds a known amount to each distance."""
        amounts = self._amounts @ gaps.missing.T.astype(np.float64)
        excess, log_determinants = np.split(amounts, [len(self._apart)])
        distances = np.abs(self._about_origin(rows) - excess)
        return Observed(distances, log_determinants, np.ones(len(rows), bool))

    def _own(self, rows: np.ndarray, gaps: Gaps) -> Observed:
        """Each class in turn puts its conditional means in the gaps, and measures the rows."""
        means = self._slopes.take(gaps.columns, axis=1)
        log_determinants, solved = self._solve(rows, gaps, means)
        distances, cells = np.empty((len(means), len(rows))), rows.reshape(-1)
        for k, measure in enumerate(self._of_each_class):
            cells[gaps.cells] = means[k]
            distances[k] = measure(rows)[0]
        return Observed(distances, log_determinants, solved)

    def _shared(self, rows: np.ndarray, gaps: Gaps) -> Observed:
        """The rows are completed once, as for a class at the origin.

        With s = P (centre − origin), a class's own means would bring them s_mᵀ P_mm⁻¹ s_m nearer.
        """
        slopes = self._slopes.take(gaps.columns, axis=1)
        steps = np.vstack([np.zeros(len(gaps.cells)), slopes])
        log_determinants, solved = self._solve(rows, gaps, steps)
        rows.put(gaps.cells, steps[0])
        nearer = np.add.reduceat(steps[1:] * slopes, gaps.starts, axis=1)
        return Observed(np.abs(self._about_origin(rows) - nearer), log_determinants, solved)

    def _solve(
        self, rows: np.ndarray, gaps: Gaps, sides: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Multiply each row's part of the `sides` (any number × gaps) by P_mm⁻¹, in place.

        Before that, (P_k row)_m is taken from the k-th side for each precision P_k.
        Gives each ln|P_mm|, and which rows are solved.
        """
        precisions, sizes = self._precisions, np.minimum(gaps.sizes, _MOST_GAPS + 1).astype("u1")
        log_determinants, least_pivots = np.zeros((2, len(precisions), len(rows)))
        compiled = kernel("gaps.solve", rows.dtype, 5e-8 * sides.size + 5e-5)
        if compiled and (few := np.count_nonzero(sizes <= _MOST_GAPS)):
            chosen = np.argsort(sizes, kind="stable")[:few]  # so that the processor foresees loops
            positions = chosen, gaps.starts, gaps.sizes, gaps.columns
            unsigned = (each.view(np.uintp) for each in positions)
            lines = precisions.reshape(-1, rows.shape[1])
            compiled(rows, lines, *unsigned, sides, log_determinants, least_pivots)
        else:
            sides[: len(precisions)] -= _pulls(precisions, rows, gaps)
            for chosen, places in _with_equally_many(sizes, gaps.starts, len(sides)):
                sides[:, places], log_determinants[:, chosen], least_pivots[:, chosen] = _solved(
                    precisions, gaps.columns[places], sides.take(places, axis=1)
                )
        return log_determinants, least_pivots.min(axis=0) > _LEAST_PIVOT

    @cached
    def _precisions(self) -> np.ndarray:
        """With 1 for a feature that is not live."""
        precisions = self._factors.mT @ self._factors
        diagonals = np.einsum("kii->ki", precisions)
        diagonals += diagonals == 0
        return precisions

    @cached
    def _slopes(self) -> np.ndarray:
        """P_k (centre_k − origin), classes × d."""
        return (self._complete.whitened_centres[:, None] @ self._factors)[:, 0]

    @cached
    def _amounts(self) -> np.ndarray:
        """What a gap in each feature adds to each class's distance, and then to each ln|P_mm|."""
        precisions = self._factors**2 + (self._factors == 0)
        return np.vstack([self._complete.whitened_centres**2, np.log(precisions)])

    @cached
    def _about_origin(self) -> Distances:
        return Distances(self._apart, self._factors)

    @cached
    def _of_each_class(self) -> list[Distances]:
        pairs = zip(self._apart, self._factors, strict=True)
        return [Distances(centre[None], factor[None]) for centre, factor in pairs]


def _pulls(precisions: np.ndarray, rows: np.ndarray, gaps: Gaps) -> np.ndarray:
    """Precisions × gaps: each gap's line of the precision, times its row."""
    pulls = np.empty((len(gaps.cells), len(precisions)))
    for column, chosen in by_class(gaps.columns.astype(np.uint16)):  # which sorts quickly
        pulls[chosen] = rows.take(gaps.rows[chosen], axis=0) @ precisions[:, column].T
    return pulls.T


def _with_equally_many(
    sizes: np.ndarray, starts: np.ndarray, sides: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows that have m gaps, and the places of those among all gaps, m × rows."""
    for size, rows in by_class(sizes):
        step = max(1, _CACHED // (sides * size * size))
        for start in range(0, len(rows) if size <= _MOST_GAPS else 0, step):
            chosen = rows[start : start + step]
            yield chosen, starts[chosen] + np.arange(size)[:, None]


def _solved(
    precisions: np.ndarray, columns: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For n rows' m `columns`, m × n: P_mm⁻¹ `sides`, ln|P_mm|, and the least share of a pivot.

    The rows go through Gaussian elimination side by side, where LAPACK would take a call for each.
    """
    count, width, _ = precisions.shape
    blocks = precisions.reshape(count, -1).take(columns[:, None] * width + columns, axis=1)
    pivots = np.einsum("kiin->kin", blocks)  # a view
    entries = pivots.copy()
    for j in range(len(columns) - 1):
        ratios = blocks[:, j + 1 :, j] / pivots[:, j, None]
        blocks[:, j + 1 :, j + 1 :] -= ratios[:, :, None] * blocks[:, j, None, j + 1 :]
        sides[:, j + 1 :] -= ratios * sides[:, j, None]
    for j in reversed(range(len(columns))):
        sides[:, j] /= pivots[:, j]
        sides[:, :j] -= blocks[:, :j, j] * sides[:, j, None]
    return sides, np.log(pivots).sum(axis=1), (pivots / entries).min(axis=1)
