"""What a first pass notes of the rows with gaps, for EM to start from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import by_class, union

HELD_CELLS = 1 << 22
"""Incomplete rows of up to this many cells stay in memory; with more, EM rereads its source."""


@dataclass(frozen=True, eq=False)
class IncompleteRows:
    """The observed cells of incomplete rows of classes `labels`. False if there are none.

    Attributes:
        cells: (K, 4, d), each class's observed weight, sum, least value and negated largest value.
        together: (d, d), whether two columns were ever observed in one row; None if not needed.
        held: The rows themselves, unless they are too many or must stay where they are.
    """

    labels: np.ndarray
    cells: np.ndarray
    together: np.ndarray | None = None
    held: tuple[Batch, ...] | None = None

    @classmethod
    def of(cls, batch: Batch, incomplete: np.ndarray, pairs: bool, hold: bool) -> IncompleteRows:
        """Of the rows where `incomplete` is true. With `pairs`, `together` is noted too."""
        width = batch.rows.width
        cells = _no_cells(len(batch.labels), width)
        together = np.zeros((width, width), bool) if pairs else None
        for part in in_parts(batch, incomplete):
            for k, index in by_class(part.codes):
                rows, weights = part.rows.array[index], part.row_weights(index)
                seen = ~np.isnan(rows)
                cells[k, :2] += weights @ seen, weights @ np.where(seen, rows, 0)
                cells[k, 2:] = np.fmin(cells[k, 2:], [np.fmin.reduce(rows), np.fmin.reduce(-rows)])
            if together is not None:
                seen = (~np.isnan(part.rows.array)).astype(np.float32)
                together |= seen.T @ seen > 0
        hold = hold and int(incomplete.sum()) * width <= HELD_CELLS
        held = (batch.taken(np.flatnonzero(incomplete)),) if hold else None
        return cls(batch.labels, cells, together, held)

    def __bool__(self) -> bool:
        return bool(len(self.labels))

    def __add__(self, other: IncompleteRows) -> IncompleteRows:
        if not (self and other):
            return self or other
        labels, ours, theirs = union(self.labels, other.labels)
        cells = _no_cells(len(labels), self.cells.shape[2])
        cells[ours] = self.cells
        cells[theirs, :2] += other.cells[:, :2]
        cells[theirs, 2:] = np.fmin(cells[theirs, 2:], other.cells[:, 2:])
        together = None if self.together is None else self.together | other.together
        held = None if self.held is None or other.held is None else self.held + other.held
        if held and sum(batch.rows.array.size for batch in held) > HELD_CELLS:
            held = None
        return IncompleteRows(labels, cells, together, held)


NO_GAPS = IncompleteRows(np.empty(0), np.empty((0, 4, 0)))


def in_parts(batch: Batch, chosen: np.ndarray) -> Iterator[Batch]:
    """Copies of the rows where `chosen` is true, a bounded number at a time."""
    index, step = np.flatnonzero(chosen), max(1, (1 << 20) // batch.rows.width)
    return (batch.taken(index[first : first + step]) for first in range(0, len(index), step))


def _no_cells(classes: int, width: int) -> np.ndarray:
    cells = np.zeros((classes, 4, width))
    cells[:, 2:] = np.inf
    return cells
