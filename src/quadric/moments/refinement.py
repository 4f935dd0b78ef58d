"""Moments in twice the precision, which they take on at their first removal.

A subtraction cancels digits that additions rounded away long before. So from then on the count,
mean and scatter are all kept as `DoubleDouble`, with bounds on their errors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from quadric.covariance import Scatter
from quadric.moments.double_double import ROUNDING, DoubleDouble
from quadric.moments.rounding import Rounding
from quadric.saved import Record, numbers

if TYPE_CHECKING:
    from quadric.moments.classwise import ClassMoments

EPSILON = float(np.finfo(np.float64).eps)
_PLAIN_ROUNDING = 1e-14  # the relative error that a pass and some merges leave in a scatter
_MOST_CELLS = 1 << 20  # in one class's scatter; beyond, residues take too much time and memory


@dataclass(frozen=True, eq=False)
class Refinement:
    """What the moments' own fields lack of twice the precision.

    Attributes:
        count_residue: (K,).
        scatter_residue: None if the scatter keeps its plain precision.
    """

    count_residue: np.ndarray
    scatter_residue: Scatter | None
    rounding: Rounding

    @classmethod
    def of(cls, moments: ClassMoments) -> Refinement:
        """The moments' own refinement, or else no residues and the errors of plain arithmetic."""
        if moments.refinement:
            return moments.refinement
        count, error = moments.count[:, None], _PLAIN_ROUNDING * moments.scatter.diagonal
        inexact = (moments.rows[:, None] > 1) & (count != np.rint(count))
        rounding = Rounding(
            anchor=moments.mean,
            of_count=np.broadcast_to(4 * EPSILON * count * inexact, moments.mean.shape),
            of_sum=np.sqrt(_PLAIN_ROUNDING * count) * np.sqrt(moments.error_bound + error),
            of_squares=moments.error_bound + apportioned(error, moments.scatter, count),
        )
        return cls(np.zeros(len(count)), None, rounding)

    def placed(self, classes: int, where: np.ndarray) -> Refinement:
        """These classes at positions `where` among that many."""

        def wider(values: np.ndarray) -> np.ndarray:
            result = np.zeros((classes, *values.shape[1:]))
            result[where] = values
            return result

        residue = self.scatter_residue and self.scatter_residue.placed(classes, where)
        return Refinement(wider(self.count_residue), residue, Rounding(*map(wider, self.rounding)))

    def only(self, kept: np.ndarray) -> Refinement:
        """The classes where `kept` is true."""
        residue = self.scatter_residue and self.scatter_residue.of_classes(kept)
        rounding = Rounding(*(each[kept] for each in self.rounding))
        return Refinement(self.count_residue[kept], residue, rounding)

    def of_columns(self, columns: np.ndarray | list[int]) -> Refinement:
        """These columns, in this order. Column −1 is one of zeros."""
        known = np.asarray(columns) >= 0
        if residue := self.scatter_residue and self.scatter_residue.of_columns(columns):
            residue.clear(np.broadcast_to(~known, residue.diagonal.shape))
        anchor, of_count, of_sum, of_squares = (each[:, columns] for each in self.rounding)
        rounding = Rounding(anchor * known, of_count, of_sum * known, of_squares * known)
        return Refinement(self.count_residue, residue, rounding)

    def saved(self) -> Record:
        """The refinement's record."""
        return {
            "count_residue": self.count_residue,
            "scatter_residue": self.scatter_residue and self.scatter_residue.values,
            "anchor": self.rounding.anchor,
            "errors": np.stack(self.rounding[1:]),
        }

    @classmethod
    def restored(cls, record: Record, moments: ClassMoments) -> Refinement:
        """The inverse of `saved`."""
        shape, scatter, residue = moments.mean.shape, moments.scatter, None
        if record["scatter_residue"] is not None and _can_have_residue(scatter):
            residue = type(scatter)(numbers(record, "scatter_residue", scatter.values.shape))
        errors = numbers(record, "errors", (3, *shape), least=0)
        rounding = Rounding(numbers(record, "anchor", shape), *errors)
        return cls(numbers(record, "count_residue", shape[:1]), residue, rounding)


def refined(moments: ClassMoments) -> ClassMoments:
    """The same moments, from now on with their scatter in twice the precision, if it can be."""
    refinement, scatter = Refinement.of(moments), moments.scatter
    if refinement.scatter_residue or not _can_have_residue(scatter):
        return moments
    residue = type(scatter)(np.zeros(scatter.values.shape))
    return moments.with_refinement(replace(refinement, scatter_residue=residue))


def combined(first: ClassMoments, second: ClassMoments, sign: int) -> ClassMoments:
    """first + sign × second, of the same classes. An emptied class keeps its last mean."""
    ours, theirs = Refinement.of(first), Refinement.of(second)
    our_count = DoubleDouble(first.count, ours.count_residue)[:, None]
    their_count = DoubleDouble(sign * second.count, sign * theirs.count_residue)[:, None]
    count = our_count + their_count
    some = np.abs(count.value) > 1e-12 * our_count.value
    share = their_count.where(some) / count.where(some, 1.0)
    our_mean = DoubleDouble(first.mean, first.residue)
    gap = DoubleDouble(second.mean, second.residue) - our_mean
    mean, weight, count = our_mean + gap * share, our_count * share, count.where(some)
    scatter, residue = _scatter(first, second, sign, gap, weight)

    # This step's own errors. A column whose means agree has none in its mean.
    changed = second.count[:, None] > 0
    slip = ROUNDING * (np.abs(first.mean) + np.abs(second.mean)) * (changed & (gap.value != 0))
    size = np.maximum(first.scatter.diagonal, scatter.diagonal)
    error = (4 * ROUNDING if residue else _PLAIN_ROUNDING) * size
    step = Rounding(
        anchor=mean.value,
        of_count=ROUNDING * count.value * (count.residue != 0),
        of_sum=slip * (first.count + second.count)[:, None],
        of_squares=apportioned(error, scatter, changed) + slip * np.abs(weight.value * gap.value),
    )
    rounding = ours.rounding.joined(theirs.rounding).joined(step)
    result = replace(
        first,
        count=count.value[:, 0],
        rows=np.maximum(first.rows + sign * second.rows, 0),
        incomplete=first.incomplete + second.incomplete * (sign > 0),
        mean=mean.value,
        residue=mean.residue,
        scatter=scatter,
        hash_sums=first.hash_sums + sign * second.hash_sums,
        error_bound=rounding.in_moments(count.value[:, 0], mean.value)[1],
    )
    return result.with_refinement(Refinement(count.residue[:, 0], residue, rounding))


def apportioned(error: np.ndarray, scatter: Scatter, weights: np.ndarray) -> np.ndarray:
    """An error in each scatter, shared out among its classes by their `weights`, (K, 1)."""
    total = scatter.gathered(weights, np.sum)
    return error * (weights / np.where(total > 0, total, 1))


def _scatter(
    first: ClassMoments, second: ClassMoments, sign: int, gap: DoubleDouble, weight: DoubleDouble
) -> tuple[Scatter, Scatter | None]:
    """first's scatter + sign × second's + each class's weight × gap gapᵀ, and its residue."""
    structure, residues = first.structure, [_residue(first), _residue(second)]
    if structure is not second.structure or all(each is None for each in residues):
        scatter = first.scatter + second.scatter * sign
        return scatter.plus_outer(gap.value, weight.value[:, 0]), None
    ours, theirs = (np.zeros(first.scatter.values.shape) if r is None else r for r in residues)
    total = DoubleDouble(first.scatter.values.copy(), ours.copy())
    changed = np.flatnonzero(second.count).tolist()
    for k in {k % len(ours) for k in changed}:  # classes may share one scatter
        if second.scatter.values[k].any():
            total[k] += DoubleDouble(sign * second.scatter.values[k], sign * theirs[k])
    for k in changed:
        outer = (gap[k, :, None] if structure.correlated else gap[k]) * gap[k]
        total[k % len(ours)] += outer * weight[k]
    return structure(total.value), structure(total.residue)


def _residue(moments: ClassMoments) -> np.ndarray | None:
    residue = moments.refinement and moments.refinement.scatter_residue
    return residue.values if residue else None


def _can_have_residue(scatter: Scatter) -> bool:
    """A scatter that is kept as a factor cannot."""
    return not scatter.factored and scatter.values[:1].size <= _MOST_CELLS
