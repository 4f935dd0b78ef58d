"""A block's rows in order of class, and ways to cut that order up."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np


class Runs:
    """The rows that have weight. Class k's run is order[edges[k] : edges[k + 1]].

    `order` is None if the rows are one run as they stand. A span is a range of places in it.
    """

    def __init__(self, codes: np.ndarray, classes: int, weights: np.ndarray | None) -> None:
        self.order: np.ndarray | None = None
        self.edges = [0, len(codes)]
        if weights is not None and not weights.all():
            codes = np.where(weights > 0, codes, -1)  # these sort first, and are passed over
        elif classes == 1:
            return
        self.order = codes.argsort(kind="stable")
        self.edges = codes.searchsorted(np.arange(classes + 1), sorter=self.order).tolist()

    @property
    def whole(self) -> range:
        """The span of all runs."""
        return range(self.edges[0], self.edges[-1])

    def cut(self, span: range, most: int, long: float) -> Iterator[range]:
        """Parts of at `most` that many rows. One that starts with a `long` run has no other."""
        start = span.start
        while start < span.stop:
            stop = min(start + most, span.stop)
            if (end := self.edges[bisect_right(self.edges, start)]) - start >= long:
                stop = min(stop, end)
            yield range(start, stop)
            start = stop

    def within(self, span: range) -> tuple[list[int], list[int]]:
        """The classes that have rows in a span, and the edges of their runs, counted in it."""
        edges = self.edges
        near = range(bisect_right(edges, span.start) - 1, bisect_left(edges, span.stop))
        classes = [k for k in near if edges[k] < edges[k + 1]]
        return classes, [0, *[edges[k] - span.start for k in classes[1:]], len(span)]

    def positions(self, span: range) -> np.ndarray:
        """Where a span's rows are in the block."""
        if self.order is None:
            return np.arange(span.start, span.stop)
        return self.order[span.start : span.stop]

    def taken(self, values: np.ndarray, span: range, out: np.ndarray) -> np.ndarray:
        """A span's values: in `out`, unless they already lie as they would there."""
        if self.order is None:
            chosen = values[span.start : span.stop]
            along = -1 if out.strides[-1] == out.itemsize else 0
            if chosen.dtype == out.dtype and chosen.strides[along] == out.itemsize:
                return chosen
        elif values.dtype == out.dtype:
            return values.take(self.positions(span), 0, out, "clip")  # which needs no buffer
        else:
            chosen = values.take(self.positions(span), 0)
        out[...] = chosen
        return out
