"""The members' held-out scores for the sampled rows, from which the blend is learned."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from quadric.data.batch import Batch
from quadric.data.encoding import Encoding
from quadric.estimation.copies import Observations
from quadric.estimation.left_out import LeftOut
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import MOST_ROWS
from quadric.families.auto.cross_entropy import HeldOut
from quadric.families.folds import inside_out
from quadric.moments import ClassMoments
from quadric.moments.sample import equal_share

_MOST_SCORES = 1 << 21  # classes × rows of held-out scores, which Newton's method holds per member


class Scorers(Protocol):
    """The members of any blend. The default model's `Members` says what each of these is."""

    @property
    def encoding(self) -> Encoding: ...
    @property
    def moments(self) -> ClassMoments: ...
    @property
    def scaled(self) -> ScaledMoments: ...
    @property
    def units(self) -> np.ndarray: ...
    @property
    def usable(self) -> np.ndarray: ...
    def scores(self, rows: np.ndarray) -> np.ndarray: ...
    def scores_without(self, left: LeftOut, rows: np.ndarray) -> np.ndarray: ...


def row_by_row(
    members: Scorers, rows: Observations, worth: np.ndarray, most: int = MOST_ROWS
) -> tuple[HeldOut, np.ndarray]:
    """Leave-one-out scores of at `most` so many rows, and where those stand among them.

    The rows of each class together count for its `worth` (K,).
    """
    batch = rows.batch
    removed = rows.removed / members.units[batch.codes]
    eligible = members.scaled.count[batch.codes] - removed > 0.5
    index, weights = _chosen(members, batch, eligible, most)
    values = batch.rows.array[index]
    left = LeftOut(members.encoding.block(values), batch.codes[index], removed[index])
    return HeldOut.of(members.scores_without(left, values), left.codes, weights, worth), index


def fold_by_fold(
    members: Scorers,
    batch: Batch,
    fold: np.ndarray,
    worth: np.ndarray,
    without: Callable[[np.ndarray], Scorers],
) -> HeldOut:
    """The same by members that are fitted `without` a fold's rows."""
    index, weights = _chosen(members, batch, np.ones(len(fold), bool))
    codes, scores = batch.codes[index], np.zeros((len(members.usable), len(worth), len(index)))
    for each in np.unique(fold[index]):
        held, rest = fold[index] == each, without(fold == each)
        weights[held] *= rest.moments.count[codes[held]] > 0  # or no class is left to belong to
        if weights[held].any():
            scores[:, :, held] = rest.scores(batch.rows.array[index[held]])
    return HeldOut.of(scores, codes, weights, worth)


def _chosen(
    members: Scorers, batch: Batch, eligible: np.ndarray, most: int = MOST_ROWS
) -> tuple[np.ndarray, np.ndarray]:
    """The positions and weights of eligible rows: all, or some at equal steps through a class."""
    codes, weights = batch.codes, batch.row_weights()
    index = np.flatnonzero(eligible & (weights > 1e-6 * members.units[codes]))
    room = min(most, _MOST_SCORES // len(batch.labels))
    if len(index) <= room:
        return index, weights[index]
    eligible_rows = batch if len(index) == len(codes) else batch.taken(index)
    index = index[inside_out(members.scaled, members.encoding.batch(eligible_rows))]
    sizes = np.bincount(codes[index])
    share, counts = equal_share(sizes, room), np.zeros(len(weights))
    for part in np.split(index, np.cumsum(sizes)[:-1]):
        counts[part] = weights[part] if len(part) <= share else _steps(weights[part], share)
    index = index[counts[index] > 0]
    index = index[:: -(-len(index) // room)]  # a step above 1 only with more classes than room
    return index, counts[index]


def _steps(weights: np.ndarray, steps: int) -> np.ndarray:
    """How many of so many equal steps through the weights fall on each row."""
    # The odd phase keeps whole weights off the steps, where rounding would choose.
    return np.diff(np.floor(np.cumsum(weights) * (steps / weights.sum()) + 0.5123456789), prepend=0)
