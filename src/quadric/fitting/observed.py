"""The observed cells of the rows with gaps, for EM to start from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import by_class, union
from quadric.moments import ClassMoments


@dataclass(frozen=True, eq=False)
class Observed:
    """Of consecutive rows of classes `labels`. Adding later ones fades these by their `fading`.

    Attributes:
        cells: (K, 4, d), the `weight`, `total`, `least` and negated `greatest`.
        together: (d, d), whether two features were ever observed in one row; None if not needed.
    """

    labels: np.ndarray
    cells: np.ndarray
    together: np.ndarray | None = None
    fading: float = 1.0

    @classmethod
    def of(
        cls, labels: np.ndarray, width: int, parts: Iterable[Batch], pairs: bool, fading: float
    ) -> Observed:
        """Of some rows in memory. With `pairs`, `together` is noted too."""
        cells = _no_cells(len(labels), width)
        together = np.zeros((width, width), bool) if pairs else None
        for part in parts:
            for k, index in by_class(part.codes):
                rows, weights = part.rows.array[index], part.row_weights(index)
                seen = ~np.isnan(rows)
                cells[k, :2] += weights @ seen, weights @ np.where(seen, rows, 0)
                cells[k, 2:] = np.fmin(cells[k, 2:], [np.fmin.reduce(rows), np.fmin.reduce(-rows)])
            if together is not None:
                seen = (~np.isnan(part.rows.array)).astype(np.float32)
                together |= seen.T @ seen > 0
        return cls(labels, cells, together, fading)

    @classmethod
    def of_complete(cls, moments: ClassMoments) -> Observed:
        """Of the rows behind some moments. Their mean stands for the least and the greatest."""
        weight = moments.count[:, None] + np.zeros(moments.width)
        extremes = (np.where(weight > 0, sign * moments.mean, np.inf) for sign in (1, -1))
        return cls(moments.labels, np.stack([weight, weight * moments.mean, *extremes], axis=1))

    @property
    def weight(self) -> np.ndarray:
        """(K, d), of the values."""
        return self.cells[:, 0]

    @property
    def total(self) -> np.ndarray:
        """(K, d), their weighted sum."""
        return self.cells[:, 1]

    @property
    def least(self) -> np.ndarray:
        """(K, d); infinity where there is no value."""
        return self.cells[:, 2]

    @property
    def greatest(self) -> np.ndarray:
        """(K, d); minus infinity where there is no value."""
        return -self.cells[:, 3]

    def __add__(self, later: Observed) -> Observed:
        labels, ours, theirs = union(self.labels, later.labels)
        cells = _no_cells(len(labels), self.cells.shape[2])
        cells[ours] = self.cells
        cells[:, :2] *= later.fading
        cells[theirs, :2] += later.cells[:, :2]
        cells[theirs, 2:] = np.fmin(cells[theirs, 2:], later.cells[:, 2:])
        together = None if self.together is None else self.together | later.together
        return Observed(labels, cells, together, self.fading * later.fading)


def _no_cells(classes: int, width: int) -> np.ndarray:
    cells = np.zeros((classes, 4, width))
    cells[:, 2:] = np.inf
    return cells
