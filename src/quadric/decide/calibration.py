"""What held-out rows said about their distances: a histogram for each class, which holds no rows.

They add and fade as moments do, so they follow a model through updates and merges.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from quadric.data.labels import locate, union
from quadric.decide.metric import HeldOut
from quadric.decide.tail import BINS, LOG_SCORES, Tail, as_if_complete, bins_of, variance_of_roots
from quadric.lazy import cached
from quadric.saved import Record, numbers, require

LEVELS = np.array([0.5, 0.25, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001])
"""The p-values at which held-out rows check the exact law."""

_NORMAL_LIMITS = np.array([-NormalDist().inv_cdf(level) for level in LEVELS])
_DISAGREEMENT = 3.5  # a log-likelihood ratio
_MOST_TRIALS = 4096  # more would detect the error of Paulson's approximation
_ENOUGH_ALONE, _ENOUGH_TOGETHER, _FEWEST = 100, 20, 2.5
_WEIGHTS = ("histogram", "beyond", "departed")
_FIELDS = (*_WEIGHTS, "squares")


@dataclass(frozen=True, eq=False)
class Scores:
    """The held-out scores of K classes. A row weighs as many fitted rows as it stands for.

    Attributes:
        histogram: (K, BINS), the weight of the finite scores.
        beyond: (K, LEVELS), the weight of those that the exact law puts below each level.
        departed: (K,), the weight of the rows that alone broke a constant or a relation.
        squares: (K,), the sum of the squared weights, which tells how many rows they are worth.
    """

    histogram: np.ndarray
    beyond: np.ndarray
    departed: np.ndarray
    squares: np.ndarray

    @classmethod
    def empty(cls, classes: int) -> Scores:
        """Of no rows."""
        histogram, beyond = np.zeros((classes, BINS)), np.zeros((classes, len(LEVELS)))
        return cls(histogram, beyond, np.zeros(classes), np.zeros(classes))

    def tally(self, codes: np.ndarray, weights: np.ndarray, held: HeldOut, rank: int) -> None:
        """Add, in place, rows that were held out of a metric in `rank` dimensions."""
        weights, ranks = weights * (held.ranks > 0), np.maximum(held.ranks, 1)
        departs = held.scores == np.inf
        np.add.at(self.departed, codes, weights * departs)
        np.add.at(self.squares, codes, weights * np.minimum(weights, 1))  # above 1, equal rows
        weights, scores = weights * ~departs, np.where(departs, 1, held.scores)
        if weights.any():
            complete = as_if_complete(scores, ranks, rank, variance_of_roots(scores, weights))
            bins = bins_of(np.log(np.maximum(complete, 1e-300)))
            np.add.at(self.histogram, (codes, bins), weights)
            beyond = _normal_scores(scores, ranks, held.spare)[:, None] > _NORMAL_LIMITS
            np.add.at(self.beyond, codes, beyond * weights[:, None])

    def __add__(self, other: Scores) -> Scores:
        return Scores(*(getattr(self, name) + getattr(other, name) for name in _FIELDS))

    def placed(self, classes: int, places: np.ndarray) -> Scores:
        """These classes at those `places` among so many. One whose place is −1 is dropped."""
        result = Scores.empty(classes)
        for name in _FIELDS:
            getattr(result, name)[places[places >= 0]] = getattr(self, name)[places >= 0]
        return result

    def weighed(self, factors: np.ndarray | float) -> Scores:
        """With each class's weights multiplied by its factor."""
        changes = {name: (getattr(self, name).T * factors).T for name in _WEIGHTS}
        return replace(self, **changes, squares=self.squares * factors**2)

    @cached
    def weight(self) -> np.ndarray:
        """(K,), the sum of the weights."""
        return self.histogram.sum(axis=1) + self.departed

    @cached
    def rows(self) -> np.ndarray:
        """(K,), how many rows of equal weight would say as much."""
        return self._in_rows.weight

    @cached
    def laws(self) -> tuple[np.ndarray, list[Tail | None], np.ndarray, np.ndarray]:
        """For each class: whether it agrees with the exact law, its tail if there are rows for one,
        the factor on its scores there, and the share of its rows that departed.

        Classes of few rows share a tail.
        """
        counted = self._in_rows
        rows, small = counted.weight, counted.weight < _ENOUGH_ALONE
        pool = small if rows[small].sum() >= _ENOUGH_TOGETHER else np.ones(len(rows), bool)
        trials = counted.histogram.sum(axis=1)
        agrees = _agrees(counted.beyond, trials)
        agrees[small] &= _agrees(counted.beyond[pool].sum(axis=0), trials[pool].sum())
        shifts, shared = np.zeros(len(rows)), None
        if small.any() and trials[pool].sum() >= _FEWEST:
            shifts[pool], shared = _shared_tail(counted.histogram[pool])
        tails = [
            shared if few else Tail.of(counts) if counts.sum() >= _FEWEST else None
            for few, counts in zip(small, counted.histogram, strict=True)
        ]
        together = counted.departed[pool].sum() / max(rows[pool].sum(), 1)
        departed = np.where(small, together, counted.departed / np.maximum(rows, 1))
        return agrees, tails, np.exp(shifts * small), departed

    def saved(self) -> Record:
        """The record, which lists the bins that are not empty."""
        bins = np.flatnonzero(self.histogram)
        return {
            "bins": bins,
            "weights": self.histogram.ravel()[bins],
            "beyond": self.beyond,
            "departed": self.departed,
            "squares": self.squares,
        }

    @classmethod
    def restored(cls, record: Record, classes: int) -> Scores:
        """The inverse of `saved`."""
        result, bins = cls.empty(classes), np.asarray(record["bins"])
        require(bins.dtype.kind == "i" and bins.ndim == 1, "bins")
        require(((bins >= 0) & (bins < result.histogram.size)).all(), "bins")
        result.histogram.flat[bins] = numbers(record, "weights", bins.shape, 0)
        for name in _FIELDS[1:]:
            getattr(result, name)[:] = numbers(record, name, getattr(result, name).shape, 0)
        return result

    @cached
    def _in_rows(self) -> Scores:
        return self.weighed(self.weight / np.where(self.squares > 0, self.squares, np.inf))


@dataclass(frozen=True, eq=False)
class Calibration:
    """A model's held-out scores, under the `shared` metric and under the classes' `own`.

    The one kind says little about the other, so they are kept apart.

    Attributes:
        covered: (K,), the count of the model's rows that the scores speak for.
        unscored: Whether most of those rows came from a version 1 file, which has no scores.
        inherited: Such a file's law of squared distances per dimension, if it had one.
    """

    labels: np.ndarray
    shared: Scores
    own: Scores
    covered: np.ndarray
    unscored: bool = False
    inherited: Tail | None = None

    def __add__(self, other: Calibration) -> Calibration:
        if not (len(self.labels) and len(other.labels)):
            return self if len(self.labels) else other
        labels = union(self.labels, other.labels)[0]
        ours, theirs = self.among(labels), other.among(labels)
        shared, own = ours.shared + theirs.shared, ours.own + theirs.own
        unscored, inherited = self.unscored or other.unscored, self.inherited or other.inherited
        return Calibration(labels, shared, own, ours.covered + theirs.covered, unscored, inherited)

    def among(self, labels: np.ndarray) -> Calibration:
        """The calibration of these classes, of which some may be new."""
        if np.array_equal(labels, self.labels):
            return self
        places, classes = locate(self.labels, labels), len(labels)
        shared, own = self.shared.placed(classes, places), self.own.placed(classes, places)
        covered = np.bincount(places[places >= 0], self.covered[places >= 0], classes)
        return replace(self, labels=labels, shared=shared, own=own, covered=covered)

    def faded(self, factor: float) -> Calibration:
        """The calibration of rows whose weights were all multiplied by `factor`."""
        if factor == 1 or not len(self.labels):
            return self
        shared, own = self.shared.weighed(factor), self.own.weighed(factor)
        return replace(self, shared=shared, own=own, covered=self.covered * factor)

    def saved(self) -> Record:
        """The calibration's record."""
        tail = self.inherited
        return {
            "shared": _saved(self.shared),
            "own": _saved(self.own),
            "covered": self.covered,
            "unscored": self.unscored,
            "inherited": tail and {"roots": tail.roots, "minus_log_p": tail.minus_log_p},
        }

    @classmethod
    def restored(cls, record: Record, labels: np.ndarray) -> Calibration:
        """The inverse of `saved`, for a model of these classes."""
        shared, own = (_restored(record[name], len(labels)) for name in ("shared", "own"))
        if (tail := record["inherited"]) is not None:
            shape = (max(np.size(tail["roots"]), 2),)
            tail = Tail(numbers(tail, "roots", shape, 0), numbers(tail, "minus_log_p", shape, 0))
        covered = numbers(record, "covered", labels.shape, 0)
        return cls(labels, shared, own, covered, bool(record["unscored"]), tail)


NO_CALIBRATION = Calibration(np.empty(0), Scores.empty(0), Scores.empty(0), np.empty(0))


def _saved(scores: Scores) -> Record | None:
    return scores.saved() if scores.squares.any() else None


def _restored(record: Record | None, classes: int) -> Scores:
    return Scores.empty(classes) if record is None else Scores.restored(record, classes)


def _normal_scores(scores: np.ndarray, ranks: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """Paulson's normal approximation to the F law. It spares a fit the import of SciPy."""
    above, below, roots = 2 / (9 * ranks), 2 / (9 * spare), np.cbrt(scores)
    return ((1 - below) * roots - (1 - above)) / np.sqrt(below * roots**2 + above)


def _agrees(beyond: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Berk and Jones's test: whether each level's share of rows is a likely binomial outcome."""
    shares = np.clip(beyond / np.maximum(trials, 1e-300)[..., None], 1e-12, 1 - 1e-12)
    ratios = shares * np.log(shares / LEVELS) + (1 - shares) * np.log((1 - shares) / (1 - LEVELS))
    return ratios.max(axis=-1) * np.minimum(trials, _MOST_TRIALS) < _DISAGREEMENT


def _shared_tail(counts: np.ndarray) -> tuple[np.ndarray, Tail]:
    """One tail for all classes, once those that are clearly wider or tighter have been shifted.

    Slight shifts are left, since they would make unknown classes harder to tell from wide ones.
    """
    rows, logs = np.maximum(counts.sum(axis=1), 1e-300), np.clip(LOG_SCORES, -5, 5)
    means = counts @ logs / rows
    within = np.sum(counts * (logs - means[:, None]) ** 2) / max(rows.sum() - len(rows), 1)
    shifts = means - rows @ means / rows.sum()
    shifts *= (rows >= _FEWEST) & (np.abs(shifts) > np.sqrt(within) * np.maximum(1, 15 / rows))
    classes, bins = np.nonzero(counts)
    moved = bins_of(LOG_SCORES[bins] - shifts[classes])
    return shifts, Tail.of(np.bincount(moved, counts[classes, bins], BINS))
