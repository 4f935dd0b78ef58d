"""Fitting from any source of batches, by expectation–maximisation where rows have gaps.

A source is a `Fold`: it applies a function to each of its batches and adds up the results in
order. An array, a file and a cluster differ only in that.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np

from quadric.covariance.conditioning import Conditional, Gaps, incomplete_parts
from quadric.data.batch import Batch
from quadric.data.labels import by_class, locate, union
from quadric.data.rows import Names, Rows, column_name
from quadric.densities import Densities, factorise
from quadric.errors import InputError, QuadricWarning, listed
from quadric.limits import Form
from quadric.moments import ClassMoments, Moments

MOST_STEPS = 300
HELD_CELLS = 1 << 22
"""Incomplete rows of up to this many cells stay in memory; with more, EM rereads its source."""


class Fold(Protocol):
    """Apply `function` to each batch of a source, and add up the results in order."""

    def __call__(self, function: Callable[[Batch], Any], /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Stretch:
    """Consecutive rows: the moments of the complete ones, and notes on any others.

    Adding a later stretch fades the earlier by the later's `fading`.
    """

    moments: ClassMoments
    fading: float = 1.0
    observed: Observed | None = None

    @classmethod
    def of(cls, batch: Batch, form: Form, forgetting: float = 1.0, hold: bool = True) -> Stretch:
        """A first pass over a batch. With `hold`, a bounded number of incomplete rows are kept."""
        aged, observed = batch.aged(forgetting), None
        moments = aged.moments(form)
        if moments is None:
            incomplete = aged.incomplete()
            moments = aged.without(incomplete).complete_moments(form, "")
            # Held rows would not age with the batches that follow them.
            observed = Observed.of(aged, incomplete, form, hold and forgetting == 1)
        return cls(moments, 1.0 if forgetting == 1 else forgetting**batch.steps, observed)

    def __add__(self, later: Stretch) -> Stretch:
        ours, theirs = self.observed, later.observed
        return Stretch(
            self.moments.faded(later.fading) + later.moments,
            self.fading * later.fading,
            ours + theirs if ours and theirs else ours or theirs,
        )


@dataclass(frozen=True, eq=False)
class Observed:
    """What a first pass notes of the incomplete rows, for EM to start from.

    `cells` is (K, 4, d): each class's observed weight, sum, least value and negated largest value.
    `together` is (d, d): whether two columns were ever observed in one row; None if not needed.
    """

    labels: np.ndarray
    cells: np.ndarray
    together: np.ndarray | None
    held: tuple[Batch, ...] | None

    @classmethod
    def of(cls, batch: Batch, incomplete: np.ndarray, form: Form, hold: bool) -> Observed:
        width = batch.rows.width
        cells = _no_cells(len(batch.labels), width)
        together = None if form == "diagonal" else np.zeros((width, width), bool)
        for part in _in_parts(batch, incomplete):
            for k, index in by_class(part.codes):
                rows, weights = part.rows.array[index], part.row_weights(index)
                seen = ~np.isnan(rows)
                cells[k, :2] += weights @ seen, weights @ np.where(seen, rows, 0)
                cells[k, 2:] = np.fmin(cells[k, 2:], [np.fmin.reduce(rows), np.fmin.reduce(-rows)])
            if together is not None:
                seen = (~np.isnan(part.rows.array)).astype(np.float32)
                together |= seen.T @ seen > 0
        hold = hold and int(incomplete.sum()) * width <= HELD_CELLS
        held = (batch.taken(np.flatnonzero(incomplete)),) if hold else None
        return cls(batch.labels, cells, together, held)

    def __add__(self, other: Observed) -> Observed:
        labels, ours, theirs = union(self.labels, other.labels)
        cells = _no_cells(len(labels), self.cells.shape[2])
        cells[ours] = self.cells
        cells[theirs, :2] += other.cells[:, :2]
        cells[theirs, 2:] = np.fmin(cells[theirs, 2:], other.cells[:, 2:])
        together = None if other.together is None else self.together | other.together
        held = None if self.held is None or other.held is None else self.held + other.held
        if held and sum(batch.rows.array.size for batch in held) > HELD_CELLS:
            held = None
        return Observed(labels, cells, together, held)


def fit_moments(fold: Fold, names: Names = None, hold: bool = True) -> Moments:
    """The moments of a source's rows: with gaps, those expected under the likeliest Gaussian."""

    def estimate(moments: ClassMoments) -> Densities:
        return factorise(moments.mean, moments.scatter[0] / moments.count[0])

    stretch = fold(partial(Stretch.of, form="full", hold=hold))
    moments, notes = complete(stretch, fold, estimate, names=names)
    for note in notes:
        warnings.warn(note, QuadricWarning, stacklevel=3)
    return Moments.from_classwise(moments, names)


def complete(
    stretch: Stretch,
    fold: Fold,
    estimate: Callable[[ClassMoments], Densities],
    *,
    names: Names = None,
    forgetting: float = 1.0,
    tolerance: float = 1e-8,
    one_step: bool = False,
) -> tuple[ClassMoments, list[str]]:
    """A source's moments with those expected of its incomplete rows, and notes for the user.

    Each step takes the expectation under `estimate` of the last step's moments, until no mean or
    covariance moves by more than `tolerance` standard deviations.
    """
    known, observed = stretch.moments, stretch.observed
    if observed is None:
        return known, []
    guide, seen, notes = _starting_guide(known, observed, names)
    held = observed.held and [_Incomplete(batch) for batch in observed.held]

    def step(densities: Densities | None) -> ClassMoments:
        now = guide._replace(densities=densities)
        if held:
            return reduce(add, (part.expected(now) for part in held), known)
        return known + fold(partial(_expected, now, forgetting)).moments

    if known.form == "diagonal":  # where the features are independent, EM's limit has a formula
        return _with_unseen_spread(step(None), seen), notes
    enough = 0 if one_step else 2 * known.width
    moments = known
    if known.count[locate(observed.labels, known.labels)].min() <= enough:
        moments = _with_unseen_spread(step(None), seen)
    for _ in range(MOST_STEPS):
        earlier, moments = moments, step(estimate(moments))
        if one_step or (change := _change(earlier, moments)) <= tolerance:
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
    form: Form
    means: np.ndarray
    pinned: np.ndarray
    densities: Densities | None = None


class _Incomplete:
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
        doubt = ClassMoments.empty(batch.labels, rows.shape[1], guide.form).scatter
        for k, index, gaps in self.parts:
            guess, free = guide.means[place[k]], ~guide.pinned[place[k]]
            if densities is not None:
                centre = densities.centres[place[k]]
                conditional = Conditional(gaps, densities.precision(place[k]))
                guess = np.where(free, centre + conditional.fill(rows[index] - centre), guess)
                weights, free = batch.row_weights(index), free & densities.live
                total = conditional.total_covariance(weights) * np.outer(free, free)
                if (flat := densities.flat) is not None:  # take out the slack allowed to relations
                    slack = flat @ total @ flat.T + 1e-14 * weights.sum() * np.eye(len(flat))
                    total -= total @ flat.T @ np.linalg.solve(slack, flat @ total)
                doubt[k % len(doubt)] += total
            rows[index] = np.where(gaps.missing, guess, rows[index])
        moments = replace(batch, rows=Rows(rows.shape, rows)).complete_moments(guide.form, "")
        return replace(moments, scatter=moments.scatter + doubt, incomplete=moments.count)


def _expected(guide: _Guide, forgetting: float, batch: Batch) -> Stretch:
    aged = batch.aged(forgetting)
    parts = (_Incomplete(part).expected(guide) for part in _in_parts(aged, aged.incomplete()))
    moments = reduce(add, parts, ClassMoments.empty(batch.labels, batch.rows.width, guide.form))
    return Stretch(moments, forgetting**batch.steps)


def _with_unseen_spread(filled: ClassMoments, seen: np.ndarray) -> ClassMoments:
    """Moments of mean-filled rows, with the gaps as spread out as the `seen` (K, d) weight is.

    A class that has no value in a column takes the variance of all rows there.
    """
    count, diagonal = filled.count[:, None], filled.diagonal
    apart = filled.mean - filled.mean[seen.argmax(axis=0), np.arange(filled.width)]
    apart = apart - (seen * apart).sum(axis=0) / seen.sum(axis=0)
    overall = (diagonal.sum(axis=0) + (seen * apart**2).sum(axis=0)) / seen.sum(axis=0)
    if filled.form == "shared":
        count, seen = count.sum(), seen.sum(axis=0)
    extra = (count - seen).clip(0) * np.where(seen > 0, diagonal / np.where(seen, seen, 1), overall)
    if filled.form != "diagonal":
        extra = extra[:, :, None] * np.eye(filled.width)
    return replace(filled, scatter=filled.scatter + extra)


def _starting_guide(
    known: ClassMoments, observed: Observed, names: Names
) -> tuple[_Guide, np.ndarray, list[str]]:
    """A guide by observed means, the weight behind those, and notes on what rows cannot tell."""
    count = known.count[:, None] + np.zeros(known.width)
    extreme = np.where(count > 0, known.mean, np.inf), np.where(count > 0, -known.mean, np.inf)
    cells = np.stack([count, count * known.mean, *extreme], axis=1)
    both = Observed(known.labels, cells, None, None) + replace(observed, together=None)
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
        f'Class "{known.labels[k]}" has no value in {_columns(names, unseen[k])}, so it takes '
        "the mean of all rows there."
        for k in np.flatnonzero(unseen.any(axis=1))[:5]
    ]
    if observed.together is not None and not known.count.any() and not observed.together.all():
        pair = np.isin(np.arange(known.width), np.argwhere(~observed.together)[0])
        notes.append(
            f"No row has both of {_columns(names, pair)}, so their correlation is inferred from "
            "the other columns."
        )
    pinned = (least == -most) & (known.diagonal == 0)
    pinned |= (count == 0) & (pinned | (count == 0)).all(axis=0) & (least.min(0) == -most.min(0))
    if known.form == "shared":
        pinned &= (pinned | (count == 0)).all(axis=0)
    return _Guide(known.labels, known.form, np.where(count > 0, own, overall), pinned), count, notes


def _change(earlier: ClassMoments, later: ClassMoments) -> float:
    """The largest move of a mean or covariance, in pooled standard deviations."""
    total = later.count.sum()
    spread = np.sqrt(later.diagonal.sum(axis=0) / total)
    spread[spread == 0] = np.inf
    moved = (later.mean - earlier.mean) + (later.residue - earlier.residue)
    # A mean cannot settle more finely than the rounding of the values that fill its gaps.
    spread = np.maximum(spread, 1e-7 * np.abs(later.mean).max(axis=0))
    count = np.array([total]) if later.form == "shared" else np.maximum(later.count, 1e-300)
    scale = np.outer(spread, spread)
    grown = np.abs((later.scatter - earlier.scatter) / scale).reshape(len(count), -1).max(axis=1)
    return max(np.abs(moved / spread).max(), (grown / count).max())


def _columns(names: Names, chosen: np.ndarray) -> str:
    return (
        "column"
        + "s" * int(chosen.sum() > 1)
        + " "
        + listed(names[at] if names else at for at in np.flatnonzero(chosen))
    )


def _no_cells(classes: int, width: int) -> np.ndarray:
    cells = np.zeros((classes, 4, width))
    cells[:, 2:] = np.inf
    return cells


def _in_parts(batch: Batch, chosen: np.ndarray) -> Iterator[Batch]:
    index, step = np.flatnonzero(chosen), max(1, (1 << 20) // batch.rows.width)
    return (batch.taken(index[first : first + step]) for first in range(0, len(index), step))
