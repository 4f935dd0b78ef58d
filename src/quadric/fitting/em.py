"""Expectation–maximisation: adding to the moments what is expected of the rows with gaps."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from quadric.covariance import FullCovariance, Scatter
from quadric.covariance.conditioning import Gaps, incomplete_parts
from quadric.data.batch import NO_LABELS, Batch
from quadric.data.encoding import Encoding
from quadric.data.labels import by_class, locate
from quadric.data.rows import Names, Rows, as_rows, column_name, columns_named
from quadric.data.source import Source
from quadric.densities import Densities
from quadric.errors import InputError, QuadricWarning
from quadric.fitting.observed import Observed
from quadric.moments import ClassMoments, Moments
from quadric.moments.statistics import Needs, Statistics

MOST_STEPS = 300
MOST_FEATURES = 1024
"""What EM expects of gaps has full rank, so it needs whole matrices. Wider tables go without."""


def fit_moments(source: Source) -> Moments:
    """The moments of a source's rows: with gaps, those expected under the likeliest Gaussian."""
    statistics = source.fold(partial(Statistics.of, needs=Needs(most_dense=math.inf)))
    moments, notes = _completed_moments(statistics, source, likeliest, 1e-8)
    for note in notes:
        warnings.warn(note, QuadricWarning, stacklevel=3)
    return Moments.from_classwise(moments, statistics.schema.names)


def likeliest(moments: ClassMoments) -> Densities:
    """The maximum-likelihood Gaussian of one class."""
    return Densities(moments.mean, FullCovariance.of(moments.scatter.values[0] / moments.count))


def complete(
    statistics: Statistics,
    source: Source,
    estimate: Callable[[ClassMoments], Densities],
    tolerance: float | None,
    expected: np.ndarray = NO_LABELS[:0],
) -> tuple[Statistics, list[str]]:
    """The statistics of a pass over `source` as a model keeps them, and notes for the user.

    Each step takes the expectation under `estimate` of the last step's moments, until no mean or
    covariance moves by more than `tolerance` standard deviations. Without one, there is one step.
    A class without rows is dropped, unless its label is `expected`.
    """
    moments, notes = _completed_moments(statistics, source, estimate, tolerance)
    if not moments.count.all():
        moments = moments.only((moments.count > 0) | (locate(moments.labels, expected) >= 0))
    if not len(moments.labels):
        raise InputError(
            "There is nothing to fit: no row has a label and a weight above zero."
            if statistics.unlabelled or len(statistics.moments.labels)
            else "There is nothing to fit: there are no rows."
        )
    if statistics.unlabelled:
        notes.append(f"Rows left out for having no label: {statistics.unlabelled:,}.")
    return statistics.completed(moments), notes


def _completed_moments(
    statistics: Statistics,
    source: Source,
    estimate: Callable[[ClassMoments], Densities],
    tolerance: float | None,
) -> tuple[ClassMoments, list[str]]:
    known, incomplete = statistics.moments, statistics.incomplete
    if not incomplete.rows:
        return known, []
    rank = known.scatter.rank + incomplete.rows if known.width > MOST_FEATURES else math.inf
    known = known.kept_as(statistics.needs.structure(len(known.labels), known.width, rank))
    reader = _Reader(Encoding(statistics.schema), statistics.needs.forgetting, known.structure)
    if incomplete.held:
        observed = reduce(add, map(reader.observed, incomplete.held))
        held = [_Grouped(part) for batch in incomplete.held for part in reader.parts(batch)]
    else:
        observed, held = source.fold(reader.observed), []
    guide, seen, notes = _starting_guide(known, observed, reader.encoding.names)

    def step(densities: Densities | None) -> ClassMoments:
        now = guide._replace(densities=densities)
        if held:
            return reduce(add, (part.expected(now) for part in held), known)
        return known + source.fold(partial(reader.expected, now)).moments

    if not known.scatter.correlated:  # EM's limit then has a formula
        return _with_unseen_spread(step(None), seen), notes
    if known.scatter.rank < math.inf:
        filled = "The table is too wide for EM, so each gap is fitted as its class's mean."
        return _with_unseen_spread(step(None), seen), [*notes, filled]
    enough = 0 if tolerance is None else 2 * known.width
    moments = known
    if known.count[locate(observed.labels, known.labels)].min() <= enough:
        moments = _with_unseen_spread(step(None), seen)
    for _ in range(MOST_STEPS):
        earlier, moments = moments, step(estimate(moments))
        if tolerance is None or (change := _change(earlier, moments)) <= tolerance:
            return moments, notes
    unsettled = (
        f"EM has not converged after {MOST_STEPS} steps: its estimates still move by "
        f"{change:.1g} standard deviations a step."
    )
    return moments, [*notes, unsettled]


class _Guide(NamedTuple):
    """What fills the gaps of classes `labels`: the `densities`, or without them the `means`.

    Where a class's values are all equal, the gaps are `pinned` (K, d) to that value. Otherwise
    the spread that regularisation lends such a column would pass for its own.
    """

    labels: np.ndarray
    structure: type[Scatter]
    means: np.ndarray
    pinned: np.ndarray
    densities: Densities | None = None


class _Grouped:
    """Incomplete rows in memory, grouped by class and pattern once for all the steps."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.parts: list[tuple[int, np.ndarray, Gaps]] = [
            (k, index[chosen], gaps)
            for k, index in by_class(batch.codes)
            for chosen, gaps in incomplete_parts(batch.rows.array[index])
        ]

    def expected(self, guide: _Guide) -> ClassMoments:
        """The rows' expected moments."""
        batch, densities, rows = self.batch, guide.densities, self.batch.rows.array.copy()
        place = locate(batch.labels, guide.labels)
        spread = guide.structure.zeros(len(batch.labels), rows.shape[1])
        for k, index, gaps in self.parts:
            guess, free = guide.means[place[k]], ~guide.pinned[place[k]]
            if densities is not None:
                centre = densities.centres[place[k]]
                conditional = densities.covariance.conditional(place[k], gaps)
                guess = np.where(free, centre + conditional.fill(rows[index] - centre), guess)
                weights, free = batch.row_weights(index), free & densities.covariance.live
                total = conditional.total_covariance(weights) * np.outer(free, free)
                if (flat := densities.covariance.flat) is not None:  # take out the relations' slack
                    slack = flat @ total @ flat.T + 1e-14 * weights.sum() * np.eye(len(flat))
                    total -= total @ flat.T @ np.linalg.solve(slack, flat @ total)
                spread.values[k % len(spread.values)] += total
            rows[index] = np.where(gaps.missing, guess, rows[index])
        moments = ClassMoments.of_complete(
            replace(batch, rows=Rows(rows.shape, rows)), guide.structure
        )
        return replace(moments, scatter=moments.scatter + spread, incomplete=moments.count)


class _Expected(NamedTuple):
    """The moments expected of consecutive rows. Adding later ones fades these by their `fading`."""

    moments: ClassMoments
    fading: float

    def __add__(self, later: _Expected) -> _Expected:  # type: ignore[override]
        moments = self.moments.faded(later.fading) + later.moments
        return _Expected(moments, self.fading * later.fading)


class _Reader(NamedTuple):
    """What EM takes from each batch of its source."""

    encoding: Encoding
    forgetting: float
    structure: type[Scatter]

    def parts(self, batch: Batch) -> Iterator[Batch]:
        """The features of the incomplete rows, a bounded number at a time."""
        aged, step = batch.aged(self.forgetting), max(1, (1 << 22) // self.encoding.width)
        index = np.flatnonzero(aged.incomplete())
        for first in range(0, len(index), step):
            part = aged.taken(index[first : first + step])
            yield replace(part, rows=as_rows(self.encoding.block(part.rows.array)))

    def observed(self, batch: Batch) -> Observed:
        pairs, fading = self.structure.products(1) > 0, self.forgetting**batch.steps
        return Observed.of(batch.labels, self.encoding.width, self.parts(batch), pairs, fading)

    def expected(self, guide: _Guide, batch: Batch) -> _Expected:
        none = ClassMoments.empty(batch.labels, self.encoding.width, self.structure)
        moments = reduce(add, (_Grouped(part).expected(guide) for part in self.parts(batch)), none)
        return _Expected(moments, self.forgetting**batch.steps)


def _with_unseen_spread(filled: ClassMoments, seen: np.ndarray) -> ClassMoments:
    """Moments of mean-filled rows, with the gaps as spread out as the `seen` (K, d) weight is.

    A class that has no value in a column takes the variance of all rows there.
    """
    count, diagonal = filled.count[:, None], filled.scatter.diagonal
    apart = filled.mean - filled.mean[seen.argmax(axis=0), np.arange(filled.width)]
    apart = apart - (seen * apart).sum(axis=0) / seen.sum(axis=0)
    overall = (diagonal.sum(axis=0) + (seen * apart**2).sum(axis=0)) / seen.sum(axis=0)
    count, seen = filled.scatter.gathered(count, np.sum), filled.scatter.gathered(seen, np.sum)
    extra = (count - seen).clip(0) * np.where(seen > 0, diagonal / np.where(seen, seen, 1), overall)
    return replace(filled, scatter=filled.scatter.plus_diagonal(extra))


def _starting_guide(
    known: ClassMoments, observed: Observed, names: Names
) -> tuple[_Guide, np.ndarray, list[str]]:
    """A guide by observed means, the weight behind those, and notes on what rows cannot tell."""
    count = known.count[:, None] + np.zeros(known.width)
    extreme = np.where(count > 0, known.mean, np.inf), np.where(count > 0, -known.mean, np.inf)
    cells = np.stack([count, count * known.mean, *extreme], axis=1)
    both = Observed(known.labels, cells) + observed
    count, total, least, most = both.cells.swapaxes(0, 1)
    if (blank := count.sum(axis=0) == 0).any():
        raise InputError(
            f"There is no value at all in {column_name(names, blank.argmax())}. Leave it out."
        )
    # A computed mean of equal values may differ from them, and would end a column's constancy.
    overall = np.clip(total.sum(axis=0) / count.sum(axis=0), least.min(axis=0), -most.min(axis=0))
    own = np.clip(total / np.where(count > 0, count, 1), least, -most)
    unseen = (count == 0) & count.any(axis=1, keepdims=True)
    notes = [
        f'Class "{known.labels[k]}" has no value in '
        f"{columns_named(names, unseen[k].nonzero()[0])}, so it takes the mean of all rows there."
        for k in np.flatnonzero(unseen.any(axis=1))[:5]
    ]
    if observed.together is not None and not known.count.any() and not observed.together.all():
        pair = np.unique(np.argwhere(~observed.together)[0])
        notes.append(
            f"No row has both of {columns_named(names, pair)}, so their correlation is inferred "
            "from the other columns."
        )
    pinned = (least == -most) & (known.scatter.diagonal == 0)
    pinned |= (count == 0) & (pinned | (count == 0)).all(axis=0) & (least.min(0) == -most.min(0))
    pinned &= known.scatter.gathered(pinned | (count == 0), np.all)
    return (
        _Guide(known.labels, known.structure, np.where(count > 0, own, overall), pinned),
        count,
        notes,
    )


def _change(earlier: ClassMoments, later: ClassMoments) -> float:
    """The largest move of a mean or covariance, in pooled standard deviations."""
    total = later.count.sum()
    spread = np.sqrt(later.scatter.diagonal.sum(axis=0) / total)
    spread[spread == 0] = np.inf
    moved = (later.mean - earlier.mean) + (later.residue - earlier.residue)
    # A mean cannot settle more finely than the rounding of the values that fill its gaps.
    spread = np.maximum(spread, 1e-7 * np.abs(later.mean).max(axis=0))
    count = np.maximum(later.scatter.gathered(later.count, np.sum), 1e-300)
    grown = np.abs(later.scatter.values - earlier.scatter.values) / later.scatter.units(spread)
    return max(
        np.abs(moved / spread).max(), (grown.reshape(len(count), -1).max(axis=1) / count).max()
    )
