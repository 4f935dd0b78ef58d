"""The covariances under which typicality measures distances. They follow from moments alone.

The sample covariance is kept where it predicts held-out rows nearly as well as a regularised one,
because its distances have an exact law. So little changes where the one gives way to the other.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quadric.covariance import FullCovariance, Scatter
from quadric.covariance.conditioning import incomplete_parts
from quadric.covariance.linalg import NEGLIGIBLE, RANK_TOLERANCE, whiten
from quadric.densities import Densities
from quadric.estimation import diagonal
from quadric.estimation.evidence import best_on_grid, log_evidence
from quadric.estimation.left_out import LeftOut
from quadric.estimation.regularised import Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.lazy import cached

_WORTHWHILE_GAIN = 1.0  # in a held-out row's log-likelihood
_LEAST_SPARE = 3  # an F law with fewer degrees of freedom has no mean, and no power
_FLAT_VARIANCE = 1e-10  # ten standard deviations within what counts as breaking a relation
_NOTHING = 1e-9


class HeldOut(NamedTuple):
    """Fitted rows as a fit without each would see them, all (n,).

    A score is infinite if its row alone departs from a constant or a relation. Gaussian rows'
    scores follow the F law with `ranks` and `spare` degrees of freedom, if the metric is exact.
    """

    scores: np.ndarray
    ranks: np.ndarray
    spare: np.ndarray


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    """`gaussians` that measure squared distances from the means of `classes`.

    A row's score is its squared distance over the `unit`. That is about 1 for an ordinary row
    however many rows were fitted, so scores stay comparable as a model grows.
    """

    scaled: ScaledMoments
    classes: np.ndarray
    gaussians: Densities

    @property
    def exact(self) -> bool:
        """Whether the scores of Gaussian rows follow an F law exactly."""
        return False

    @abstractmethod
    def spare(self, ranks: np.ndarray) -> np.ndarray:
        """The F law's second degrees of freedom, for rows observed in that many dimensions."""

    @abstractmethod
    def held_out(self, left: LeftOut) -> HeldOut:
        """The scores of fitted rows of these classes, in closed form."""

    def per_dimension(self, ranks: np.ndarray) -> np.ndarray:
        """What divides a squared distance by its dimensions and by the doubt in the mean."""
        return ranks * (1 + 1 / np.maximum(self.scaled.count[self.classes], 1))

    def unit(self, ranks: np.ndarray) -> np.ndarray:
        """Rows × classes: the squared distance whose score is 1."""
        return self.per_dimension(ranks)

    def _observed_share(self, missing: np.ndarray) -> float:
        return max(1 - float(missing.mean()), 0.1) if self.scaled.moments.incomplete.any() else 1.0


@dataclass(frozen=True, eq=False)
class Correlated(Metric):
    """One covariance A / `divisor`, where A = `share` × S + `ridge` × I + other classes' scatter.

    S is the classes' scaled scatter, which has that much `freedom`, and `trace` is tr(A⁻¹S).
    """

    freedom: float
    divisor: float
    trace: float
    share: float = 1.0
    ridge: float = 0.0

    @property
    def exact(self) -> bool:
        return not self.ridge

    def spare(self, ranks: np.ndarray) -> np.ndarray:
        return np.maximum(self.freedom - self.share * self._fitted * (ranks - 1), _NOTHING)

    def unit(self, ranks: np.ndarray) -> np.ndarray:
        return self.per_dimension(ranks) * (self.divisor * self._fitted / self.spare(ranks))

    def held_out(self, left: LeftOut) -> HeldOut:
        covariance, missing = self.gaussians.covariance, np.isnan(left.rows)
        residuals = left.rows - self.scaled.centres[left.codes]
        ranks = np.full(len(residuals), covariance.rank)
        for index, gaps in incomplete_parts(left.rows):
            residuals[index] = covariance.conditional(0, gaps).fill(residuals[index])
            ranks[index] = covariance.observed_rank(gaps)
        rho = np.sqrt(left.inflation(self.scaled.count) / self.divisor)
        whitened = covariance.whiten(0, residuals) * rho[:, None]
        inside = np.vecdot(whitened, whitened)
        kept = 1 - self.share * left.weights * inside  # the share of |A| without the row
        departs = kept < _NOTHING
        # Under EM a row also moves what fills the other rows' gaps, though less under a ridge.
        influence = self._observed_share(missing) ** (-0.5 if self.ridge else -1)
        kept = np.where(departs, 1, kept) ** influence
        outside = inside / kept
        if self.ridge:
            scales = _scales_without(self.scaled, left)
            departs |= (scales < _NOTHING).any(axis=1)
            outside += self._by_lost_ridge(left, whitened, kept, scales)
            outside /= _excess_of_one_row_less(self.scaled.total_freedom) ** (1 - self._fitted)
        known = np.maximum(ranks, 1)
        spare = self.spare(known + left.weights)
        scores = outside * spare / (self._fitted * known)
        return HeldOut(np.where(departs, np.inf, scores), ranks, spare)

    @property
    def _fitted(self) -> float:
        """The degrees of freedom that each dimension uses up: 1 without regularisation."""
        return self.trace / self.gaussians.rank if self.trace > 0 else 1.0

    def _by_lost_ridge(
        self, left: LeftOut, whitened: np.ndarray, kept: np.ndarray, scales: np.ndarray
    ) -> np.ndarray:
        """What a row's distance gains because the ridge's `scales` no longer know the row.

        Each feature's change is of rank one, and they are added up as if they did not interact.
        """
        live, scale, covariance = self.scaled.live, self.scaled.scale, self.gaussians.covariance
        slopes = covariance.slopes(0, whitened / kept[:, None])[:, live]
        slopes = (slopes * scale) ** 2 / self.divisor
        precisions = covariance.precision_diagonal(0)[live] * scale**2 / self.divisor
        precisions = precisions + slopes * (self.share * left.weights * kept)[:, None]
        lost = self.ridge * (1 - scales) * ~np.isnan(left.rows[:, live])
        return np.sum(lost * slopes / np.maximum(1 - lost * precisions, _NOTHING), axis=1)


@dataclass(frozen=True, eq=False)
class Independent(Metric):
    """Each class's variances, with `borrowed` rows of the pooled ones."""

    borrowed: float

    def spare(self, ranks: np.ndarray) -> np.ndarray:
        return ranks * (self.scaled.freedom.mean() + max(self.borrowed, 1))

    def held_out(self, left: LeftOut) -> HeldOut:
        scaled, missing = self.scaled, np.isnan(left.rows[:, self.scaled.live])
        rho, scales = left.inflation(scaled.count)[:, None], _scales_without(scaled, left)
        squares = rho * _scaled_squares(scaled, left.rows, scaled.centres[left.codes])
        removed = left.weights[:, None] / self._observed_share(missing)
        scatter = np.maximum(scaled.scatters()[left.codes] - removed * squares, 0)
        freedom = np.maximum(scaled.freedom[left.codes, None] - removed, 0) + self.borrowed
        variances = (scatter + self.borrowed * np.maximum(scales, _NOTHING)) / freedom
        ranks = np.count_nonzero(~missing, axis=1)
        known = np.maximum(ranks, 1)
        scores = np.sum(squares / np.maximum(variances, NEGLIGIBLE), axis=1) / known
        departs = (scales < _NOTHING).any(axis=1)
        return HeldOut(np.where(departs, np.inf, scores), ranks, self.spare(known))


@dataclass(frozen=True, eq=False)
class Metrics:
    """The metrics that some moments offer.

    Without `regularise`, sample covariances are kept wherever they can be inverted.
    """

    scaled: ScaledMoments
    regularise: bool = True

    def may_have_their_own(self) -> np.ndarray:
        """(K,), which classes have a matrix of their own, from more rows than features."""
        scaled, scatter = self.scaled, self.scaled.moments.scatter
        separate = scatter.correlated and scatter.per_class and np.count_nonzero(scaled.count) > 1
        return (scaled.freedom >= max(scaled.width, 1)) & (separate and scaled.has_rows_enough)

    def own(self, classes: np.ndarray) -> list[Metric]:
        """One for each of these classes."""
        return _own(self.scaled, classes, self._pooled, self.regularise) if len(classes) else []

    def shared(self, classes: np.ndarray) -> list[Metric]:
        """One for all these classes, if there are any."""
        if not len(classes):
            return []
        if not self.scaled.moments.scatter.correlated:
            return [_independent(self.scaled, classes, self.regularise)]
        scaled, freedom = self.scaled, self.scaled.total_freedom
        if scaled.has_rows_enough and freedom > 2 * scaled.width**2 + 20:  # no gain is worthwhile
            exact, sound = _exact(scaled, classes, scaled.moments.scatter.pooled(), freedom)
            if sound:
                return [exact]
        return [_shared(scaled, classes, self._pooled, self.regularise)]

    @cached
    def _pooled(self) -> _Pooled:
        return _Pooled.of(self.scaled)


class _Pooled(NamedTuple):
    """The pooled scatter's eigenvalues, and the ridge with the best evidence."""

    values: np.ndarray
    ridge: float

    @classmethod
    def of(cls, scaled: ScaledMoments) -> _Pooled:
        values, freedom = scaled.eigenvalues, scaled.total_freedom
        # Exact relations, such as among a category's indicators, would rule out any ridge.
        values, width = (_positive(values), 0) if scaled.has_rows_enough else (values, scaled.width)
        ridge = best_on_grid(lambda m: log_evidence(m, freedom, m[:, None], values, width), -3, 6)
        return cls(values, ridge)


def _shared(
    scaled: ScaledMoments, classes: np.ndarray, pooled: _Pooled, regularise: bool
) -> Correlated:
    """The pooled covariance, shrunk toward its diagonal if that is worthwhile."""
    freedom, (values, ridge) = scaled.total_freedom, pooled
    invertible = freedom >= 1 and scaled.has_rows_enough
    if invertible and not (regularise and _gains(values, freedom, ridge, 1)):
        exact, sound = _exact(scaled, classes, scaled.moments.scatter.pooled(), freedom)
        if sound or not regularise:
            return exact
    shrunk = Regularisation(*np.array([[1], [freedom + ridge], [ridge], [0]]))
    gaussians = shrunk.gaussians(scaled).of_classes(classes.tolist())
    trace = float(np.sum(values / (values + ridge)))
    return Correlated(scaled, classes, gaussians, freedom, freedom + ridge, trace, ridge=ridge)


def _own(
    scaled: ScaledMoments, classes: np.ndarray, pooled: _Pooled, regularise: bool
) -> list[Metric]:
    """Each class's covariance, with a part of the shrunk pooled one if that is worthwhile."""
    target = scaled.within + pooled.ridge * np.eye(scaled.width)

    def metric(k: int, values: np.ndarray) -> Metric:
        chosen, freedom = np.array([k]), float(scaled.freedom[k])
        part = best_on_grid(lambda parts: -_loss(values, freedom, parts, 1 + parts), -6, 2)
        if not (regularise and _gains(values, freedom, part, 1 + part)):
            exact, sound = _exact(
                scaled, chosen, scaled.moments.scatter.of_classes(slice(k, k + 1)), freedom
            )
            if sound or not regularise:
                return exact
        divisor = freedom + part * (scaled.total_freedom + pooled.ridge)
        covariance = (scaled.scatters(slice(k, k + 1)) + part * target) / divisor
        gaussians = scaled.gaussians(FullCovariance, *whiten(covariance)).of_classes([k])
        trace, ridge = float(np.sum(values / (values + part))), part * pooled.ridge
        return Correlated(scaled, chosen, gaussians, freedom, divisor, trace, 1 + part, ridge)

    return [*map(metric, classes, map(_positive, scaled.shares(classes, pooled.ridge)))]


def _exact(
    scaled: ScaledMoments, classes: np.ndarray, scatter: Scatter, freedom: float
) -> tuple[Correlated, bool]:
    """The sample covariance, and whether the rows do obey the relations that it takes as exact.

    Smooth curves, such as spectra, have directions that only nearly lack variance.
    """
    matrix = (
        scatter.matrices()[0] * np.outer(scaled.live, scaled.live) * (scaled.weight_scale / freedom)
    )
    covariance = FullCovariance.of(matrix)
    gaussians, flat = Densities(scaled.centres[classes], covariance), covariance.flat
    sound = flat is None or np.vecdot(flat @ matrix, flat).max() < _FLAT_VARIANCE
    return Correlated(scaled, classes, gaussians, freedom, freedom, gaussians.rank), bool(sound)


def _gains(values: np.ndarray, freedom: float, added: float, share: float) -> bool:
    """Whether it is worth the exact law to add that much to a scatter's eigenvalues."""
    plain, shrunk = _loss(values, freedom, np.array([0, added]), np.array([1, share]))
    return freedom - len(values) + 1 < _LEAST_SPARE or plain - shrunk > _WORTHWHILE_GAIN


def _loss(values: np.ndarray, freedom: float, added: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Minus a held-out row's log-likelihood for each trial, by generalised cross-validation."""
    raised = values + added[:, None]
    trace = np.maximum(np.sum(values / raised, axis=1), NEGLIGIBLE)
    spare = np.maximum(freedom - share * trace + 1, _NOTHING)
    return (np.log(raised).sum(axis=1) + len(values) * np.log(trace / spare)) / 2


def _positive(values: np.ndarray) -> np.ndarray:
    return values[values > RANK_TOLERANCE * values.max(initial=0) + NEGLIGIBLE]


def _independent(scaled: ScaledMoments, classes: np.ndarray, regularise: bool) -> Independent:
    borrowed = _rows_to_borrow(scaled)
    if regularise:
        variances = (scaled.scatters() + borrowed) / (scaled.freedom[:, None] + borrowed)
        gaussians = diagonal.independent(scaled, variances)
    else:
        gaussians = diagonal.naive(scaled).gaussians
    return Independent(scaled, classes, gaussians.of_classes(classes.tolist()), borrowed)


def _rows_to_borrow(scaled: ScaledMoments) -> float:
    """The log of a variance from m rows varies by about 2 / m. Find m from what chance leaves."""
    varied = scaled.freedom >= 1
    freedom = scaled.freedom[varied, None]
    logs = np.log(np.maximum(scaled.scatters()[varied] / freedom, 1e-3)) + 1 / freedom
    excess = logs**2 - 2 / freedom - 2 / freedom**2
    return float(2 / np.clip(excess.sum() / max(excess.size, 1), 0.02, 2))


def _excess_of_one_row_less(freedom: float) -> float:
    """1 / variance is too large by f / (f − 2) on average. This is how much more at f − 1."""
    freedom = max(freedom, 4)
    return (freedom - 1) * (freedom - 2) / ((freedom - 3) * freedom)


def _scaled_squares(scaled: ScaledMoments, rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    squares = ((rows - centres)[:, scaled.live] / scaled.scale) ** 2
    return np.where(np.isnan(squares), 0, squares)


def _scales_without(scaled: ScaledMoments, left: LeftOut) -> np.ndarray:
    """Rows × live features: each squared scale without the row, over that with it."""
    weights, rows = left.weights[:, None], scaled.total_freedom + 1
    within = _scaled_squares(scaled, left.rows, scaled.centres[left.codes])
    overall = _scaled_squares(scaled, left.rows, scaled.overall_mean)
    lost = within * left.inflation(scaled.count)[:, None]
    lost += overall / np.maximum(scaled.total - weights, _NOTHING)
    return (rows - weights * lost) / np.maximum(rows - weights, _NOTHING)
