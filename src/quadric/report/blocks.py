"""The rows that count, in blocks of bounded size, coded by a model's classes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import locate
from quadric.learner import Learner

_CELLS = 1 << 20


class Block(NamedTuple):
    """Rows (n, d) with a label and a weight above zero.

    Attributes:
        codes: (n,), positions among the model's K classes; K for a label that it never saw.
        weights: (n,).
        positions: (n,), in the batch.
    """

    rows: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    positions: np.ndarray


def blocks(model: Learner, batch: Batch) -> Iterator[Block]:
    """A batch in parts whose rows × features and rows × classes are both bounded."""
    classes, rows = len(model.labels), model.schema.rows(batch.rows)
    places = locate(batch.labels, model.labels) % (classes + 1)
    for part, values in rows.host_blocks(_CELLS * rows.width // max(rows.width, classes)):
        rows.refuse_infinity(values, part.start)
        weights = batch.row_weights(part)
        if (kept := np.flatnonzero(weights > 0)).size:
            codes = places[batch.codes[part][kept]]
            yield Block(values[kept], codes, weights[kept].astype(float), kept + part.start)
