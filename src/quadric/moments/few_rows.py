"""The rows behind small `Moments`, from which a removal starts afresh, and so loses nothing.

Few rows can lie arbitrarily close together, so no fixed precision would do. They are kept as a
table of rows × (features, weight), in memory only. None stands for rows that are not known.
"""

import numpy as np

from quadric.data.batch import Batch

_MOST_ROWS, _MOST_CELLS = 256, 1 << 14


def table_of(batch: Batch) -> np.ndarray | None:
    """A copy of the rows that count, if they are few."""
    length, width = batch.rows.length, batch.rows.width
    if not _are_few(length, width):
        return None
    table = np.empty((length, width + 1))
    table[:, :-1] = batch.rows.on_host(0, length)
    table[:, -1] = 1.0 if batch.weights is None else batch.weights
    return table if batch.weights is None else table[batch.weights > 0]


def joined(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """The rows of both, if they are still few."""
    if first is None or second is None:
        return None
    few = _are_few(len(first) + len(second), first.shape[1] - 1)
    return np.concatenate([first, second]) if few else None


def without(whole: np.ndarray, part: np.ndarray) -> np.ndarray | None:
    """The other rows of `whole`, if it has all those of `part`, with the same weights."""
    left = np.ones(len(whole), bool)
    for row in part:
        if not (equal := left & (whole == row).all(axis=1)).any():
            return None
        left[equal.argmax()] = False
    return whole[left]


def has_all(whole: np.ndarray, part: np.ndarray) -> bool:
    """Whether each row of `part` is in `whole`, with any weight and in float32's precision."""
    rows = whole[:, :-1]
    slack = 1e-6 * np.abs(rows)
    return all((np.abs(rows - row[:-1]) <= slack).all(axis=1).any() for row in part)


def _are_few(length: int, width: int) -> bool:
    return length <= _MOST_ROWS and length * width <= _MOST_CELLS
