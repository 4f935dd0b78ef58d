"""Each row's probabilities from just before it is learned, for a whole batch."""

from dataclasses import replace

import numpy as np

from quadric.data.batch import Batch
from quadric.data.buffer import span_of
from quadric.data.device import HOST
from quadric.data.labels import check_target, locate
from quadric.model import Model
from quadric.passes import normalise
from quadric.stream import Stream

_MOST_CELLS = 1 << 20
_LOOK_AHEAD = 16  # times the last run's length: more is wasted where runs are soon cut short

Outcome = tuple[np.ndarray, Stream[Model]]
"""Rows × classes, and a new stream that has learned the rows."""


def from_blank(blank: Model, batch: Batch, target: object) -> Outcome:
    """For a model without rows. Until it can be fitted, all classes are equally probable."""
    check_target(batch.labels, batch.rows.length)
    first = _rows_to_start(batch)
    return _in_turn(Stream(blank.start(span_of(batch, 0, first), target)), batch, first)


def from_stream(stream: Stream[Model], batch: Batch) -> Outcome:
    """For a model that has rows."""
    check_target(batch.labels, batch.rows.length + stream.model.moments.rows.sum())
    return _in_turn(stream.forked(), batch, 0)


def _rows_to_start(batch: Batch) -> int:
    """How many rows it takes until each column has had a value in a labelled one; or all."""
    seen = np.zeros(batch.rows.width, bool)
    for part, block in batch.rows.host_blocks(1 << 12):
        values = ~np.isnan(block) & (batch.row_weights(part) > 0)[:, None]
        so_far = seen | np.logical_or.accumulate(values)
        if (seen := so_far[-1]).all():
            return part.start + int(so_far.all(axis=1).argmax()) + 1
    return batch.rows.length


def _in_turn(stream: Stream[Model], batch: Batch, start: int) -> Outcome:
    """The rows before `start` are passed over, and get equal probabilities."""
    stream = stream.expecting(batch.labels)
    labels, length = stream.model.labels, batch.rows.length
    codes = np.append(locate(batch.labels, labels), 0)[batch.codes]
    batch = replace(batch, labels=labels, codes=codes)
    result = np.full((length, len(labels)), 1 / len(labels))
    reach = farthest = max(1, _MOST_CELLS // batch.rows.width)
    while start < length:
        rule, scores = stream.next_scores(span_of(batch, start, min(start + reach, length)))
        stop = start + len(scores)
        result[start:stop] = normalise.probabilities(
            scores.T.copy(), HOST, scores.size, rule.tail
        ).T
        if (run := span_of(batch, start, stop)).steps:
            stream = stream.learn_in_turn(run)
        start, reach = stop, min(_LOOK_AHEAD * len(scores), farthest)
    return result, stream
