"""EM's expectation step: the moments that rows with gaps are expected to have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quadric.covariance import Covariance, Scatter
from quadric.covariance.conditioning import Gaps, incomplete_parts
from quadric.data.batch import Batch
from quadric.data.labels import by_class, locate
from quadric.data.rows import Rows
from quadric.densities import Densities
from quadric.lazy import cached
from quadric.moments import ClassMoments

_MANY_CLASSES = 8
_FEW_CELLS = 256  # in a class's incomplete rows, up to which calls cost more than arithmetic


class Filling(NamedTuple):
    """What fills the gaps of classes `labels`: the `densities`, or without them the `means`.

    Where a class's values are all equal, the gaps are `pinned` (K, d) to that value. Otherwise
    the spread that regularisation lends such a column would pass for its own.
    """

    labels: np.ndarray
    structure: type[Scatter]
    means: np.ndarray
    pinned: np.ndarray
    densities: Densities | None = None


def incomplete_batches(batch: Batch, rows: int) -> Iterator[Batch]:
    """Copies of a batch's incomplete rows, at most so many `rows` at a time."""
    index, step = np.flatnonzero(batch.incomplete()), max(1, rows)
    return (batch.taken(index[start : start + step]) for start in range(0, len(index), step))


class Expectation:
    """Incomplete rows in memory, grouped once for all the steps."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._missing = batch, np.isnan(batch.rows.array)

    def moments(self, filling: Filling) -> ClassMoments:
        """The rows' expected moments."""
        batch, places = self._batch, locate(self._batch.labels, filling.labels)
        guesses, pinned = filling.means[places[batch.codes]], filling.pinned[places]
        spread = filling.structure.zeros(len(batch.labels), batch.rows.width)
        if (densities := filling.densities) is not None:
            centres, covariance = densities.centres[places[batch.codes]], densities.covariance
            stacked = self._in_small_classes and covariance.flat is None
            condition = self._row_by_row if stacked else self._class_by_class
            residuals, free = batch.rows.array - centres, ~pinned & covariance.live
            condition(covariance, places, free, residuals, spread.values)
            guesses = np.where(pinned[batch.codes], guesses, centres + residuals)
        rows = np.where(self._missing, guesses, batch.rows.array)
        filled = replace(batch, rows=Rows(rows.shape, rows))
        moments = ClassMoments.of_complete(filled, filling.structure)
        return replace(moments, scatter=moments.scatter + spread, incomplete=moments.count)

    def _class_by_class(
        self,
        covariance: Covariance,
        places: np.ndarray,
        free: np.ndarray,
        residuals: np.ndarray,
        spread: np.ndarray,
    ) -> None:
        """Fill the `residuals` in place, and add the `free` gaps' covariances to `spread`."""
        for k, index, gaps in self._by_class_and_pattern:
            conditional, weights = covariance.conditional(places[k], gaps), self._weights[index]
            residuals[index] = conditional.fill(residuals[index])
            total = conditional.total_covariance(weights) * np.outer(free[k], free[k])
            spread[k % len(spread)] += _keeping_relations(total, covariance.flat, weights.sum())

    def _row_by_row(
        self,
        covariance: Covariance,
        places: np.ndarray,
        free: np.ndarray,
        residuals: np.ndarray,
        spread: np.ndarray,
    ) -> None:
        """The same for all classes at once, with each row under its own class's precision."""
        present, own = np.unique(places[self._batch.codes] % len(covariance), return_inverse=True)
        factors = covariance.factors[present]
        precisions = factors.mT @ factors + np.diag(~covariance.live)
        residuals[self._missing] = 0
        for index, columns in self._by_number_of_gaps:
            codes, lines = self._batch.codes[index, None], precisions[own[index, None], columns]
            inverses = _inverses(np.take_along_axis(lines, columns[:, None], axis=2))
            means = -inverses @ (lines @ residuals[index, :, None])
            residuals[index[:, None], columns] = means[:, :, 0]
            roots = free[codes, columns] * np.sqrt(self._weights[index, None])
            cells = codes[:, None] % len(spread), columns[:, :, None], columns[:, None]
            np.add.at(spread, cells, inverses * (roots[:, :, None] * roots[:, None]))

    @cached
    def _weights(self) -> np.ndarray:
        return self._batch.row_weights()

    @cached
    def _in_small_classes(self) -> bool:
        classes = len(np.unique(self._batch.codes))
        return classes >= _MANY_CLASSES and self._missing.size <= _FEW_CELLS * classes

    @cached
    def _by_class_and_pattern(self) -> list[tuple[int, np.ndarray, Gaps]]:
        return [
            (k, index[chosen], gaps)
            for k, index in by_class(self._batch.codes)
            for chosen, gaps in incomplete_parts(self._batch.rows.array[index])
        ]

    @cached
    def _by_number_of_gaps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each m, the rows that have m gaps, and those gaps' columns (rows, m)."""
        return [
            (index, np.nonzero(self._missing[index])[1].reshape(-1, size))
            for size, index in by_class(self._missing.sum(axis=1))
            if size
        ]


def _inverses(blocks: np.ndarray) -> np.ndarray:
    """Of symmetric matrices. A unit diagonal keeps the features' units out of the pivoting."""
    if blocks.shape[1] == 1:
        return 1 / blocks
    roots = np.sqrt(blocks.diagonal(0, 1, 2))
    units = roots[:, :, None] * roots[:, None]
    inverses = np.linalg.inv(blocks / units) / units
    return (inverses + inverses.mT) / 2


def _keeping_relations(total: np.ndarray, flat: np.ndarray | None, weight: float) -> np.ndarray:
    """A sum of covariances, less what it has in the directions in which no row varies."""
    if flat is None:
        return total
    slack = flat @ total @ flat.T + 1e-14 * weight * np.eye(len(flat))
    return total - total @ flat.T @ np.linalg.solve(slack, flat @ total)
