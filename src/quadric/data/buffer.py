"""Rows that come one at a time and are learned together, since many cost as much as one."""

import math
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import Data, Rows
from quadric.data.schema import Schema

State = TypeVar("State")

_MOST_CELLS = 1 << 15


class RowBuffer(Generic[State]):
    """A `state`, and a bounded queue of rows that `learn(state, batch)` cannot fail to add to it.

    The queue only grows, and a state is stored together with the number of rows that it has
    learned. So threads need no lock, and a fork finds none held.
    """

    def __init__(
        self, state: State, learn: Callable[[State, Batch], State], labels: np.ndarray, width: int
    ) -> None:
        self._learned, self._learn, self._labels = (state, 0), learn, labels
        self._shape, self._room = (width,), max(64, _MOST_CELLS // width)
        self._queue: list[tuple[bytes, int]] = []

    def takes(self, row: np.ndarray, code: int = 0) -> bool:
        """Queue a row (d,) of class `labels[code]`, if it is finite and there is room."""
        if row.shape != self._shape or len(self._queue) >= self._room:
            return False
        if row.dtype.char != "d" or not row.dtype.isnative:
            if row.dtype.kind not in "fiub":
                return False
            row = row.astype(np.float64)
        if not (math.hypot(*row.tolist()) if len(row) < 32 else np.vdot(row, row)) < 1e100:
            return False
        self._queue.append((row.tobytes(), code))
        return True

    @property
    def taken(self) -> int:
        """How many rows have been queued."""
        return len(self._queue)

    @property
    def state(self) -> State:
        """The state with every queued row learned."""
        state, done = self._learned
        if waiting := self._queue[done:]:
            cells, codes = zip(*waiting, strict=True)
            array = np.frombuffer(b"".join(cells)).reshape(len(cells), -1)
            batch = Batch(Rows(array.shape, array), self._labels, np.array(codes, np.int32))
            state = self._learn(state, batch)
            self._learned = state, done + len(waiting)
        return state


def plain_row(schema: Schema, X: Data) -> np.ndarray | None:
    """The cells of a table of one row, unless it has a new level."""
    rows = schema.rows(X)
    return None if rows.levels and schema.notes_on(rows) else rows.on_host(0, 1)[0]


def span_of(batch: Batch, start: int, stop: int) -> Batch:
    """Consecutive rows of a batch, in host memory."""
    rows, span = batch.rows, slice(start, stop)
    array = rows.on_host(start, stop)
    cells = Rows(array.shape, array, names=rows.names, first=rows.first + start, levels=rows.levels)
    weights = None if batch.weights is None else batch.weights[span]
    return Batch(cells, batch.labels, batch.codes[span], weights)
