"""How much less rows with gaps tell than the complete rows that EM makes of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quadric.saved import Record, numbers


@dataclass(frozen=True, eq=False)
class MissingInformation:
    """What gaps add to the variances of estimates, in rows. False if there were no gaps.

    An estimate from n rows with an excess of e varies 1 + e / n times as much as if they were
    complete. Estimates are merged in proportion to their rows, so excesses add.

    Attributes:
        cells: (d,), the weight of each column's gaps.
        mean: (d,), the excess of each mean.
        spread: (d, d), the excess of each variance on the diagonal, and of each correlation off it.
    """

    cells: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def __bool__(self) -> bool:
        return bool(self.cells.any())

    def __add__(self, other: MissingInformation) -> MissingInformation:
        if not (self and other):
            return self or other
        return MissingInformation(
            self.cells + other.cells, self.mean + other.mean, self.spread + other.spread
        )

    def __mul__(self, factor: float) -> MissingInformation:
        return MissingInformation(self.cells * factor, self.mean * factor, self.spread * factor)

    def of_columns(self, order: Sequence[int]) -> MissingInformation:
        """Of these columns, in this order."""
        if not self:
            return self
        at = np.array(order)
        return MissingInformation(self.cells[at], self.mean[at], self.spread[np.ix_(at, at)])

    def saved(self) -> Record | None:
        """The record that a file or a pickle holds."""
        return {"cells": self.cells, "mean": self.mean, "spread": self.spread} if self else None

    @classmethod
    def restored(cls, record: Record | None, width: int) -> MissingInformation:
        """The inverse of `saved`."""
        if record is None:
            return NOTHING_MISSING
        shapes = {"cells": (width,), "mean": (width,), "spread": (width, width)}
        return cls(*(numbers(record, field, shape, least=0) for field, shape in shapes.items()))


NOTHING_MISSING = MissingInformation(np.zeros(1), np.zeros(1), np.zeros((1, 1)))
"""Its arrays broadcast to any number of columns."""
