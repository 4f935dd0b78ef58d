"""The observed cells of the rows with gaps, for EM to start from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import by_class, union


@dataclass(frozen=True, eq=False)
class Observed:
    """Of consecutive rows of classes `labels`. Adding later ones fades these by their `fading`.

    Attributes:
        cells: (K, 4, d), each class's observed weight, sum, least value and negated largest value.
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
