"""A bounded, class-balanced draw from a stream of rows, weighted back to the stream."""

from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.moments.sample import NO_SAMPLE, Sample


class Drawn(NamedTuple):
    """Some of the rows, in their order.

    Attributes:
        values: (n, d).
        codes, weights: (n,), as they were given.
        stands_for: (n,), the weights raised so that each class has its total in the stream.
        positions: (n,), among the `total` rows of the stream.
    """

    values: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    stands_for: np.ndarray
    positions: np.ndarray
    total: int


class Thinning:
    """Keeps at most `capacity` of the rows that it is given, and all of a rare class."""

    def __init__(self, classes: int, capacity: int) -> None:
        self._capacity, self._totals, self._seen = capacity, np.zeros(classes), 0
        self._sample = NO_SAMPLE

    def add(self, values: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        """Offer rows (n, d), of classes `codes` (n,) and with weights above zero (n,)."""
        if not len(codes):
            return
        # With its position every row is distinct, so that equal rows are not drawn as one.
        numbered = np.column_stack([values, self._seen + np.arange(len(codes))])
        batch = Batch.coded(numbered, np.arange(len(self._totals)), codes, weights)
        self._sample += Sample.of(batch, self._capacity)
        self._totals += np.bincount(codes, weights, len(self._totals))
        self._seen += len(codes)

    def drawn(self) -> Drawn | None:
        """The rows that are kept; None if there were none."""
        if not self._sample:
            return None
        batch = self._sample.batch
        order = np.argsort(batch.rows.array[:, -1])
        rows, codes, weights = batch.rows.array[order], batch.codes[order], batch.row_weights(order)
        stands_for = weights * self._totals[codes] / np.bincount(codes, weights)[codes]
        return Drawn(rows[:, :-1], codes, weights, stands_for, rows[:, -1].astype(int), self._seen)
