"""The bulk of one class's rows, found so that outliers cannot mask each other.

It is a deterministic, regularised minimum covariance determinant: concentration steps from two
robust starts. Rows stand apart from it only beyond a gap that its own tail does not explain.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quadric.covariance import Covariance, DiagonalCovariance, FullCovariance
from quadric.covariance.conditioning import incomplete_parts
from quadric.covariance.linalg import whiten
from quadric.densities import Densities

MOST_APART = 0.25
"""A larger share of a class is a part of it, wherever it lies."""

FEWEST_ROWS = 5
_NORMAL_MAD = 0.6745
_LEAST_RIDGE = 0.01
_FARTHEST = 1e50


@dataclass(frozen=True, eq=False)
class Bulk:
    """A Gaussian of the rows that do not stand apart, which all lie within the `limit`."""

    gaussians: Densities
    limit: float

    @classmethod
    def of(cls, rows: np.ndarray, numeric: np.ndarray, correlated: bool) -> Bulk | None:
        """The bulk of these rows; None if they are too few, or have no column to measure by."""
        if len(rows) < FEWEST_ROWS or not (columns := _Columns.of(rows, numeric)).measured.any():
            return None
        standard = _Standardised(columns.standardised(rows), columns.floor, correlated)
        fit = min(map(standard.concentrated, standard.starts()), key=lambda fit: fit.volume)
        limit, kept = fit.limit, None
        for _ in range(2):  # a fit to all but the outliers is a better judge, and may acquit some
            if kept is None or (kept != (fit.distances <= limit)).any():
                kept = fit.distances <= limit
                fit = standard.fit(kept, fit.filled)
                limit = np.inf if kept.all() else fit.limit
        return cls(columns.in_own_units(fit.gaussians), limit)

    def distances(self, block: np.ndarray) -> np.ndarray:
        """Each row's squared distance, (n,). A gap adds the 1 that is expected of it."""
        with np.errstate(over="ignore", invalid="ignore"):
            distances = self.gaussians.distances(block, cells=block.size)
            if np.isfinite(distances.sum()):
                return distances[0]
            distances = self.gaussians.corrected_distances(block, distances)[0]
        return distances + np.isnan(block[:, self.gaussians.covariance.live]).sum(axis=1)


def first_clear_gap(logs: np.ndarray, counts: np.ndarray, width: int) -> float:
    """The squared distance beyond which rows stand clearly apart, or infinity.

    `counts` rows have each of the descending `logs`, ln(1 + squared distance). In a smooth tail,
    however heavy, k times the step from the k-th largest log to the next has about the same mean
    for all k. A clear gap is a step, or a run of them, that is both wide and far above the mean of
    those that follow. With few rows for their `width`, some group often lies off the others' span,
    so a group needs a wider gap.
    """
    ranks = np.cumsum(counts)
    rows, apart = ranks[-1], ranks[ranks <= MOST_APART * ranks[-1]]

    def log_at(rank: np.ndarray) -> np.ndarray:
        return logs[np.searchsorted(ranks, rank)]

    def step(outer: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fall between two ranks, and that over Σ 1/k."""
        fall = log_at(outer) - log_at(inner)
        return fall, fall / np.log((inner - 0.5) / (outer - 0.5))

    reference = np.minimum(apart + 1 + np.maximum(apart, 20), rows * 2 // 3 + 1)
    usual = np.maximum(step(apart + 1, reference)[1], 0.02)
    doubt = np.log(min(1 + 8 * (width / rows) ** 2, 7)) * (apart > 3)
    gap, pace = step(apart, apart + 1)
    # The more rows are at stake, the more alarms a mistake would add.
    telling = np.minimum(4 + 120 * apart / rows, 16)
    clear = (gap > np.log(1.7) + doubt) & (gap * pace / usual > telling)
    # Scattered outliers leave a thin stretch, not an empty one.
    scattered = apart // 4
    stretch, pace = step(apart - scattered, apart + 1)
    thin = (scattered > 0) & (stretch > np.log(4) + doubt)
    thin &= pace / usual > 4 + 6 / (scattered + 1)
    middles = log_at(apart + 1) + np.where(thin, stretch, gap) / 2
    return float(np.expm1(middles[clear | thin].min(initial=np.inf)))


class _Columns(NamedTuple):
    """Robust centres and scales of the `measured` columns: numbers of more than two values.

    `floor` is added to each standardised variance. Without it, the rows that share one value in a
    column would make a bulk of no width, and all the others would stand apart.
    """

    measured: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    floor: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, numeric: np.ndarray) -> _Columns:
        ordered = np.sort(rows, axis=0)
        measured = numeric & (np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) > 1)
        ordered = ordered[:, measured]
        centre = _medians(ordered)
        deviations = np.abs(ordered - centre)
        tied = np.sum(deviations == 0, axis=0) / np.sum(deviations >= 0, axis=0)
        spread = _medians(np.sort(np.where(deviations > 0, deviations, np.nan), axis=0))
        levels = _reach_of_levels(ordered, deviations) / 3
        scale = np.maximum(spread / _NORMAL_MAD, levels)
        return cls(measured, centre, scale, np.maximum(tied, levels / scale) ** 2)

    def standardised(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return ((rows[:, self.measured] - self.centre) / self.scale).clip(-_FARTHEST, _FARTHEST)

    def in_own_units(self, standard: Densities) -> Densities:
        centres, found = np.zeros((1, len(self.measured))), standard.covariance
        centres[:, self.measured] = self.centre + self.scale * standard.centres
        covariance = found.of_scaled(
            found.factors.copy(), found.log_determinants, self.measured, self.scale
        )
        return Densities(centres, covariance)


def _medians(ordered: np.ndarray) -> np.ndarray:
    """Of sorted columns, whose gaps come last."""
    seen, columns = np.count_nonzero(ordered == ordered, axis=0), np.arange(ordered.shape[1])
    return (ordered[(seen - 1) // 2, columns] + ordered[seen // 2, columns]) / 2


def _reach_of_levels(ordered: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """How far out the common values lie, in columns that consist mostly of such; else 0."""
    span = max(2, len(ordered) // 50)
    common = ordered[span:] == ordered[:-span]
    runs = common[0] + np.count_nonzero(common[1:] & ~common[:-1], axis=0)
    mostly = common.sum(axis=0) + span * runs > 0.75 * np.sum(deviations >= 0, axis=0)
    return np.max(deviations[span:], axis=0, where=common, initial=0) * mostly


class _Fit(NamedTuple):
    """A Gaussian of some rows, every row's held-out distance, and the rows with gaps filled."""

    gaussians: Densities
    distances: np.ndarray
    filled: np.ndarray

    @property
    def limit(self) -> float:
        logs = np.log1p(np.sort(self.distances)[::-1])
        return first_clear_gap(logs, np.ones(len(logs), int), self.gaussians.rank)

    @property
    def volume(self) -> float:
        return float(self.gaussians.covariance.log_determinants[0])


class _Standardised:
    """Standardised rows, and regularised fits to subsets of them."""

    def __init__(self, rows: np.ndarray, floor: np.ndarray, correlated: bool) -> None:
        self._rows, self._floor, self._correlated = rows, floor, correlated
        self._missing, self._gaps = np.isnan(rows).sum(axis=1), list(incomplete_parts(rows))
        self._filled = np.nan_to_num(rows) if self._gaps else rows

    def starts(self) -> list[np.ndarray]:
        """Distances from the medians: plain ones, and along the axes of the rows' directions."""
        rows = self._filled
        plain = np.vecdot(rows, rows)
        if not self._correlated or rows.shape[1] == 1:
            return [plain + self._missing]
        directions = rows / np.sqrt(np.maximum(plain, 1e-18))[:, None]
        axes = np.linalg.eigh(directions.T @ directions)[1]
        along = rows @ axes
        along -= _medians(np.sort(along, axis=0))
        spread = _medians(np.sort(np.abs(along), axis=0)) / _NORMAL_MAD
        turned = along**2 @ (1 / (spread**2 + self._ridge(len(rows)) @ axes**2))
        return [plain + self._missing, turned + self._missing]

    def concentrated(self, distances: np.ndarray) -> _Fit:
        """Refit to the nearest rows: first to half of them, then to all that must be kept."""
        rows, filled = len(distances), self._filled
        half, most = rows // 2 + 1, rows - int(MOST_APART * rows)
        for size in (half, half, most, most):
            fit = self.fit(distances <= np.partition(distances, size - 1)[size - 1], filled)
            distances, filled = fit.distances, fit.filled
        return fit

    def fit(self, chosen: np.ndarray, filled: np.ndarray) -> _Fit:
        """The Gaussian of the `chosen` rows, with their gaps as the last fit `filled` them."""
        size = np.count_nonzero(chosen)
        centre = chosen @ filled / size
        residuals = filled - centre
        covariance = self._covariance(residuals[chosen])
        for index, gaps in self._gaps:
            residuals[index] = covariance.conditional(0, gaps).fill(residuals[index])
        whitened = covariance.whiten(0, residuals)
        # Held out, a chosen row lies no nearer than the others merely for having been chosen.
        rho = np.where(chosen, size / (size - 1), 1)[:, None]
        squares = whitened**2 * rho
        if self._correlated:
            squares = squares.sum(axis=1, keepdims=True)
        left = np.maximum(1 - squares * (chosen / size)[:, None], 1e-9)
        distances = np.sum(rho * squares / left, axis=1) + self._missing
        return _Fit(Densities(centre[None], covariance), distances, residuals + centre)

    def _ridge(self, rows: int) -> np.ndarray:
        return self._floor + _LEAST_RIDGE + len(self._floor) / (4 * rows)

    def _covariance(self, residuals: np.ndarray) -> Covariance:
        rows, live = len(residuals), np.ones(residuals.shape[1], bool)
        if self._correlated:
            matrix = residuals.T @ residuals / rows + np.diag(self._ridge(rows))
            return FullCovariance(*whiten(matrix[None]), live)
        variances = np.mean(residuals**2, axis=0)[None] + self._floor + 1 / rows
        return DiagonalCovariance(variances**-0.5, np.log(variances).sum(axis=1), live)
