"""The rows with gaps, which a first pass leaves for EM."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quadric.data.batch import Batch

HELD_CELLS = 1 << 22
"""Incomplete rows of up to this many cells stay in memory; with more, EM rereads its source."""


@dataclass(frozen=True, eq=False)
class IncompleteRows:
    """That many `rows`, which are `held` unless they are too many or must stay where they are."""

    rows: int = 0
    held: tuple[Batch, ...] | None = ()

    @classmethod
    def of(cls, batch: Batch, incomplete: np.ndarray, hold: bool) -> IncompleteRows:
        """Of the rows where `incomplete` is true."""
        index = np.flatnonzero(incomplete)
        hold = hold and len(index) * batch.rows.width <= HELD_CELLS
        return cls(len(index), (batch.taken(index),) if hold else None)

    def __add__(self, other: IncompleteRows) -> IncompleteRows:
        held = None if self.held is None or other.held is None else self.held + other.held
        if held and sum(batch.rows.array.size for batch in held) > HELD_CELLS:
            held = None
        return IncompleteRows(self.rows + other.rows, held)


NO_GAPS = IncompleteRows()
