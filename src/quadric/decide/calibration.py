"""Typicality where no exact law holds: how far out rows lie when they are held out of the fit."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import as_rows
from quadric.densities import Densities
from quadric.errors import InputError
from quadric.estimation import diagonal
from quadric.estimation.evidence import auto_shrinkage
from quadric.estimation.regularised import Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.moments import ClassMoments
from quadric.moments.removal import subtract
from quadric.saved import Record, numbers, require

_LEAST_ROWS = 3
_UNDERFLOW = 800  # exp(−800) is 0


class Calibration(NamedTuple):
    """From that many held-out `rows`: −ln p, `minus_log_p`, at ascending `distances`.

    A distance here is the cube root of a squared distance per dimension, which is nearly normal.
    Among the held-out rows p is their rank; beyond them it falls as an exponential tail does.
    """

    rows: float
    distances: np.ndarray
    minus_log_p: np.ndarray

    @classmethod
    def of(cls, squares: np.ndarray, weights: np.ndarray) -> Calibration | None:
        """From held-out squared distances per dimension, if there are enough."""
        order = np.argsort(-squares)
        order = order[(weights[order] > 0) & ~np.isnan(squares[order])]
        roots, farther = np.cbrt(squares[order]), np.cumsum(weights[order])
        if len(order) < _LEAST_ROWS or (rows := float(farther[-1])) < _LEAST_ROWS:
            return None
        top = max(2, len(roots) // 5)
        decay = max(float(roots[:top].mean() - roots[top]), 1e-9)
        # Knots crowd toward the tail, and are few: a file is to hold a law, not a value per row.
        knots = np.unique(np.geomspace(1, len(roots), 48).round().astype(int) - 1)[::-1]
        minus_log_p = -np.log((farther[knots] + 1 - weights[order][knots].clip(0, 1)) / (rows + 1))
        end = roots[0] + decay * _UNDERFLOW, minus_log_p[-1] + _UNDERFLOW
        return cls(rows, np.r_[0, roots[knots], end[0]], np.r_[0, minus_log_p.clip(0), end[1]])

    @classmethod
    def of_chi_squared(cls, width: int) -> Calibration:
        """The large-sample law, for when too few rows could be held out."""
        from scipy import special

        minus_log_p = np.r_[0, np.geomspace(1e-3, 700, 100)]
        return cls(0.0, np.cbrt(special.chdtri(width, np.exp(-minus_log_p)) / width), minus_log_p)

    def saved(self) -> Record:
        """The calibration's record."""
        return {"rows": self.rows, "distances": self.distances, "minus_log_p": self.minus_log_p}

    @classmethod
    def restored(cls, record: Record) -> Calibration:
        """The inverse of `saved`."""
        shape = (len(record["distances"]),)
        knots = [numbers(record, field, shape, least=0) for field in ("distances", "minus_log_p")]
        require(record["rows"] and np.diff(knots).min() >= 0, "calibration")
        return cls(numbers(record, "rows", (), least=0), *knots)

    def chance(self, squares: np.ndarray) -> np.ndarray:
        """The p-value of squared distances per dimension."""
        return np.exp(-np.interp(np.cbrt(squares), self.distances, self.minus_log_p, right=np.inf))

    def distance(self, chance: np.ndarray | float) -> np.ndarray:
        """The inverse of `chance`."""
        return np.interp(-np.log(chance), self.minus_log_p, self.distances, right=np.inf) ** 3


def metric(scaled: ScaledMoments, shrinkage: float | None = None) -> Densities:
    """The Gaussians whose distances are calibrated: naive ones, or a shrunk pooled one."""
    if not scaled.moments.scatter.correlated:
        return diagonal.naive(scaled).gaussians
    shrinkage = auto_shrinkage(scaled) if shrinkage is None else shrinkage
    return Regularisation.of(scaled, 1.0, max(shrinkage, 1e-9), "unbiased").gaussians(scaled)


def calibrate(scaled: ScaledMoments, sample: Batch) -> Calibration | None:
    """The calibration by some of the fitted rows, coded by the model's classes."""
    return Calibration.of(*_held_out(scaled, sample))


def training_chances(scaled: ScaledMoments, fitted: Batch) -> np.ndarray:
    """The p-value of each fitted row, held out, among the others."""
    squares, weights = _held_out(scaled, fitted.taken(np.arange(fitted.rows.length)))
    chances, squares = np.ones(len(squares)), np.nan_to_num(squares)
    if calibration := Calibration.of(squares, weights):
        chances = calibration.chance(squares)
    # Judged among them all, the farthest row could never be rarer than one in their number.
    farthest = np.arange(len(squares)) == squares.argmax()
    if calibration := Calibration.of(squares, weights * ~farthest):
        chances[farthest] = calibration.chance(squares[farthest])
    return chances


def _held_out(scaled: ScaledMoments, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance per dimension from a fit without its fold, and its worth.

    The closed form would not do: it keeps the scales, which with many features know the row.
    """
    moments, codes, rows = scaled.moments.pooled(), batch.codes, batch.rows.array
    shrinkage = auto_shrinkage(scaled) if moments.scatter.correlated else 0.0
    weights, missing = np.minimum(batch.row_weights(), 1 / scaled.weight_scale), np.isnan(rows)
    index = np.flatnonzero((weights > 0) & (scaled.freedom[codes] >= 1) & ~missing.all(axis=1))
    folds = min(len(index), 20 if scaled.width <= 512 else 5)
    squares, worth = np.full(len(rows), np.nan), np.zeros(len(rows))
    for held in (index[fold::folds] for fold in range(folds)):
        filled = as_rows(np.where(missing[held], scaled.centres[codes[held]], rows[held]))
        fold = Batch(filled, moments.labels, codes[held], weights[held])
        with suppress(InputError):  # a fold that cannot be taken out says nothing
            rest = ScaledMoments(
                subtract(moments, ClassMoments.of_complete(fold, moments.structure))
            )
            gaussians, count = metric(rest, shrinkage), rest.count[codes[held]]
            distances = gaussians.corrected_distances(rows[held], gaussians.distances(rows[held]))
            ranks = np.maximum((~missing[held] & rest.live).sum(axis=1), 1)
            own = distances[codes[held], np.arange(len(held))]
            squares[held] = own / (1 + 1 / np.maximum(count, 1)) / ranks
            worth[held] = weights[held] * scaled.weight_scale * (count > 0)
    return squares, worth
