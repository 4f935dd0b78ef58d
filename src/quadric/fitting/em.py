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
from quadric.data.batch import NO_LABELS, Batch
from quadric.data.encoding import Encoding
from quadric.data.labels import locate
from quadric.data.rows import Names, as_rows, column_name, columns_named
from quadric.data.source import Source
from quadric.densities import Densities
from quadric.errors import InputError, QuadricWarning
from quadric.fitting.expectation import Expectation, Filling, incomplete_batches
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
        held = [Expectation(part) for batch in incomplete.held for part in reader.parts(batch)]
    else:
        observed, held = source.fold(reader.observed), []
    seen = Observed.of_complete(known) + observed
    names, weights = reader.encoding.names, seen.weight
    by_means = _filling_by_means(known, seen, names)
    notes = _unobserved_notes(known, weights, observed.together, names)

    def expected(filling: Filling) -> ClassMoments:
        if held:
            return reduce(add, (part.moments(filling) for part in held), known)
        return known + source.fold(partial(reader.expected, filling)).moments

    def step(moments: ClassMoments) -> ClassMoments:
        return expected(by_means._replace(densities=estimate(moments)))

    if not known.scatter.correlated:  # EM's limit then has a formula
        return _with_unseen_spread(expected(by_means), weights), notes
    if known.scatter.factored:
        filled = "The table is too wide for EM, so each gap is fitted as its class's mean."
        return _with_unseen_spread(expected(by_means), weights), [*notes, filled]
    start, enough = known, 0 if tolerance is None else 2 * known.width
    if known.count[locate(observed.labels, known.labels)].min() <= enough:
        start = _with_unseen_spread(expected(by_means), weights)
    moments, unsettled = _until_settled(step, start, tolerance)
    return moments, notes + unsettled


def _until_settled(
    step: Callable[[ClassMoments], ClassMoments], moments: ClassMoments, tolerance: float | None
) -> tuple[ClassMoments, list[str]]:
    """The moments that a `step` leaves as they are, or else the last ones and a note."""
    for _ in range(MOST_STEPS):
        earlier, moments = moments, step(moments)
        if tolerance is None or (change := _change(earlier, moments)) <= tolerance:
            return moments, []
    return moments, [
        f"EM has not converged after {MOST_STEPS} steps: its estimates still move by "
        f"{change:.1g} standard deviations a step."
    ]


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
        rows = (1 << 22) // self.encoding.width
        for part in incomplete_batches(batch.aged(self.forgetting), rows):
            yield replace(part, rows=as_rows(self.encoding.block(part.rows.array)))

    def observed(self, batch: Batch) -> Observed:
        pairs, fading = self.structure.products(1) > 0, self.forgetting**batch.steps
        return Observed.of(batch.labels, self.encoding.width, self.parts(batch), pairs, fading)

    def expected(self, filling: Filling, batch: Batch) -> _Expected:
        none = ClassMoments.empty(batch.labels, self.encoding.width, self.structure)
        each = (Expectation(part).moments(filling) for part in self.parts(batch))
        return _Expected(reduce(add, each, none), self.forgetting**batch.steps)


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


def _filling_by_means(known: ClassMoments, seen: Observed, names: Names) -> Filling:
    """Each class's observed means, or where it has no value, those of all rows."""
    weight, total, least, greatest = seen.weight, seen.total, seen.least, seen.greatest
    if (blank := weight.sum(axis=0) == 0).any():
        raise InputError(
            f"There is no value at all in {column_name(names, blank.argmax())}. Leave it out."
        )
    # A computed mean of equal values may differ from them, and would end a column's constancy.
    overall = (total.sum(axis=0) / weight.sum(axis=0)).clip(least.min(axis=0), greatest.max(axis=0))
    own = np.clip(total / np.where(weight > 0, weight, 1), least, greatest)
    means = np.where(weight > 0, own, overall)
    return Filling(known.labels, known.structure, means, _pinned(known.scatter, seen))


def _pinned(scatter: Scatter, seen: Observed) -> np.ndarray:
    """(K, d), where a class's values are all equal, as are those of any that share its scatter."""
    unseen = seen.weight == 0
    pinned = (seen.least == seen.greatest) & (scatter.diagonal == 0)
    constant = (pinned | unseen).all(axis=0) & (seen.least.min(axis=0) == seen.greatest.max(axis=0))
    pinned |= unseen & constant
    return pinned & scatter.gathered(pinned | unseen, np.all)


def _unobserved_notes(
    known: ClassMoments, weights: np.ndarray, together: np.ndarray | None, names: Names
) -> list[str]:
    """On the means and correlations of which no row tells."""
    unseen = (weights == 0) & weights.any(axis=1, keepdims=True)
    notes = [
        f'Class "{known.labels[k]}" has no value in '
        f"{columns_named(names, unseen[k].nonzero()[0])}, so it takes the mean of all rows there."
        for k in np.flatnonzero(unseen.any(axis=1))[:5]
    ]
    if together is not None and not known.count.any() and not together.all():
        pair = np.unique(np.argwhere(~together)[0])
        notes.append(
            f"No row has both of {columns_named(names, pair)}, so their correlation is inferred "
            "from the other columns."
        )
    return notes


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
