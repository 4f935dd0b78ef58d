"""The rows behind small `Moments`, from which a removal starts afresh, and so loses nothing.

Few rows can lie arbitrarily close together, so no fixed precision would do. Those that are known
are kept as a table of rows × (features, weight), in memory only. A window that was loaded knows
none at first, and all once its old rows have left.
"""

import numpy as np

from quadric.covariance import FullScatter
from quadric.data.batch import Batch
from quadric.data.rows import Names
from quadric.moments.classwise import ClassMoments
from quadric.moments.refinement import refined
from quadric.moments.removal import PRECISION, never_added, subtract

_MOST_ROWS, _MOST_CELLS = 256, 1 << 14


def remembering(moments: ClassMoments, batch: Batch) -> ClassMoments:
    """A batch's moments, with a copy of the rows that count, if those are few."""
    length, width = batch.rows.length, batch.rows.width
    if not _are_few(length, width):
        return moments
    table = np.empty((length, width + 1))
    table[:, :-1] = batch.rows.on_host(0, length)
    table[:, -1] = 1.0 if batch.weights is None else batch.weights
    return moments.with_rows(table if batch.weights is None else table[batch.weights > 0])


def total(first: ClassMoments, second: ClassMoments) -> ClassMoments:
    """first + second, with the known rows of both while all rows are few."""
    if not first.count[0]:
        return second
    both, tables = first + second, [t for t in (first.few_rows, second.few_rows) if t is not None]
    if tables and _are_few(max(both.rows[0], sum(map(len, tables))), both.width):
        return both.with_rows(np.concatenate(tables))
    return both


def difference(whole: ClassMoments, part: ClassMoments, names: Names) -> ClassMoments:
    """whole − part: afresh if the remaining rows are known, and otherwise by subtracting."""
    if whole.few_rows is None or part.few_rows is None or not _are_all(part.few_rows, part):
        return subtract(refined(whole), part, names)
    left = _without(whole.few_rows, part.few_rows)
    if _are_all(whole.few_rows, whole) and part.count[0] <= whole.count[0] * (1 + 1e-12):
        if len(left) + len(part.few_rows) == len(whole.few_rows):
            return _afresh(left)
        if not _has_each(whole.few_rows, part.few_rows):
            raise never_added()
        return subtract(refined(whole), part, names)
    rest = subtract(refined(whole), part, names)
    if not _are_all(left, rest):
        return rest.with_rows(left)
    return fresh if _agree(fresh := _afresh(left), rest) else rest


def _are_few(length: float, width: int) -> bool:
    return length <= _MOST_ROWS and length * width <= _MOST_CELLS


def _are_all(table: np.ndarray, moments: ClassMoments) -> bool:
    count = moments.count[0]
    return len(table) == moments.rows[0] and abs(table[:, -1].sum() - count) <= 1e-12 * count


def _without(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """The table less those rows of `part` that it has, with the same weights."""
    left = np.ones(len(whole), bool)
    for row in part:
        left[np.flatnonzero(left & (whole == row).all(axis=1))[:1]] = False
    return whole[left]


def _has_each(whole: np.ndarray, part: np.ndarray) -> bool:
    """Whether each row of `part` is in `whole`, with any weight and in float32's precision."""
    rows = whole[:, :-1]
    slack = 1e-6 * np.abs(rows)
    return all((np.abs(rows - row[:-1]) <= slack).all(axis=1).any() for row in part)


def _afresh(table: np.ndarray) -> ClassMoments:
    batch = Batch.of(table[:, :-1], None, table[:, -1])
    return ClassMoments.of_complete(batch, FullScatter).with_rows(table)


def _agree(fresh: ClassMoments, rest: ClassMoments) -> bool:
    """They do not if a known row was removed under a value or weight that differs a little."""
    spread = np.sqrt(fresh.scatter.diagonal)
    gap = (fresh.mean - rest.mean) + (fresh.residue - rest.residue)
    apart = np.abs(fresh.scatter.values - rest.scatter.values)
    return bool(
        (np.abs(gap) <= PRECISION * spread).all() and (apart <= PRECISION * spread.T * spread).all()
    )
