"""Each training row's log densities had some or all of its weight been left out, in closed form."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from quadric.covariance.conditioning import incomplete_parts
from quadric.covariance.linalg import NEGLIGIBLE
from quadric.covariance.span import Span
from quadric.data.labels import by_class
from quadric.densities import Densities, log_decay, log_peak
from quadric.estimation.diagonal import naive_variances
from quadric.estimation.regularised import Estimate, Regularisation, student_shape
from quadric.estimation.scaled import ScaledMoments

_SINGULAR = 1e-7  # a fit that keeps less of its determinant than this is done afresh


class LeftOut(NamedTuple):
    """Rows (n, d), their classes (n,), and how much of each is left out (n,).

    Rows that are `reduced` are in the coordinates of the moments' span.
    """

    rows: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    reduced: bool = False

    def taken(self, index: np.ndarray | slice) -> "LeftOut":
        """Some of the rows."""
        return LeftOut(self.rows[index], self.codes[index], self.weights[index], self.reduced)

    def within(self, span: Span | None) -> "LeftOut":
        """The rows reduced, if there is a span and they have no gaps."""
        if span is None or self.reduced or np.isnan(self.rows.sum()):
            return self
        return LeftOut(span.coordinates(self.rows), self.codes, self.weights, True)

    @property
    def own(self) -> tuple[np.ndarray, np.ndarray]:
        """Indexes each row's own class in an array of classes × rows."""
        return self.codes, np.arange(len(self.codes))

    def inflation(self, strength: np.ndarray) -> np.ndarray:
        """ρ = n / (n − w): how much farther each row is from its centre; 0 if nothing is left."""
        count = strength[self.codes]
        rest = count - self.weights
        return np.divide(count, rest, out=np.zeros(len(rest)), where=rest > 1e-9 * count)


class Downdate:
    """Regularised Gaussians, ready to have one row at a time taken out by a rank-one change.

    That equals a refit in which the target D, and any choice made by evidence, stay as they are.
    The target's share must stay too. Holding the ridge g·h·D instead would raise that share in
    the row's own class alone, which with many features gives the class away. So shrunk ones
    are factorised anew with a lower ridge: once for the own class, and once for the others.
    """

    def __init__(
        self,
        scaled: ScaledMoments,
        regularisation: Regularisation,
        strength: np.ndarray,
        extra_dof: float | None = None,
        gaussians: Densities | None = None,
    ) -> None:
        self.strength, self.extra_dof, self.shrunk = strength, extra_dof, regularisation.keep < 1
        if regularisation.borrowed.any() and regularisation.total > 1:
            regularisation, gaussians = (
                replace(regularisation, total=regularisation.total - 1),
                None,
            )
        self.regularisation, self._span = regularisation, scaled.span

        def with_ridge_less(rows: np.ndarray | float) -> Densities:
            denominator = np.maximum(
                regularisation.denominator - rows, max(regularisation.least_denominator, _SINGULAR)
            )
            ridge, floor = (1 - regularisation.keep) * denominator, regularisation.floor
            if floor is not None:
                floor = floor * (denominator / regularisation.denominator)[:, None]
            return replace(regularisation, ridge=ridge, floor=floor).gaussians(scaled)

        if self.shrunk:
            gaussians = with_ridge_less(regularisation.pooling)
        self.others = gaussians or regularisation.gaussians(scaled)
        self.own = with_ridge_less(1) if self.shrunk and regularisation.pooling.min() < 1 else None

    @classmethod
    def of(cls, scaled: ScaledMoments, fitted: Estimate) -> Self:
        """For an estimate that has a regularisation."""
        assert fitted.regularisation is not None
        shape = fitted.regularisation, fitted.strength, fitted.extra_dof
        return cls(scaled, *shape, fitted.gaussians)

    def __call__(
        self, left: LeftOut, uncertain_centres: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log densities (classes × rows), and which rows need a literal refit.

        With `uncertain_centres`, a squared distance from a mean of m rows is divided by 1 + 1/m.
        """
        regularisation, own, shape = (
            self.regularisation,
            left.own,
            (len(self.strength), len(left.codes)),
        )
        if self.others.reduced is not self.others:
            left = left.within(self._span)
        coupled = (regularisation.pooling > 0) | (regularisation.borrowed > 0)
        vv, uv, uu, log_determinants, rank = _products(self.others, left, coupled)
        if self.own is not None:
            log_determinants = log_determinants + np.zeros(shape)
            vv[own], log_determinants[own] = _own_products(self.own, left)
            uv[own] = uu[own] = vv[own]
        rho, denominator = left.inflation(self.strength), regularisation.denominator[:, None]
        share = regularisation.pooling[:, None] + np.zeros(shape)
        share[own] = 1
        beta = share + regularisation.borrowed[:, None] / regularisation.total
        beta *= left.weights * rho * regularisation.keep / denominator
        kept = 1 - beta * uu
        if not self.shrunk:  # a class of one row had no degree of freedom to lose
            share *= left.weights * (regularisation.counts_rows or rho > 0)
        lower = np.maximum(denominator - share, max(regularisation.least_denominator, _SINGULAR))
        refit = np.minimum(kept, lower).min(axis=0) <= _SINGULAR
        kept, lowered = np.maximum(kept, 1e-12), lower / denominator
        distances = lowered * (vv + beta * uv**2 / kept)
        distances[own] *= rho**2
        log_determinants = log_determinants + np.log(kept) - rank * np.log(lowered)
        dof = None
        if uncertain_centres or self.extra_dof is not None:
            strength = self.strength[:, None] + np.zeros(shape)
            strength[own] -= left.weights
            if self.extra_dof is None:
                distances /= 1 + 1 / np.maximum(strength, 1)
            else:
                dof, widening = student_shape(lower, strength, self.extra_dof)
                distances /= widening
                log_determinants += rank * np.log(widening)
        return log_peak(log_determinants, rank, dof) + log_decay(distances, rank, dof), refit


def _own_products(gaussians: Densities, left: LeftOut) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance and ln|Σ| under its own class."""
    gaussians = gaussians.reduced if left.reduced else gaussians
    residuals = left.rows - gaussians.centres[left.codes]
    log_determinants, has_gaps = (
        gaussians.covariance.log_determinants[left.codes],
        np.isnan(residuals.sum()),
    )
    for k, index in by_class(left.codes):
        for chosen, gaps in incomplete_parts(residuals[index]) if has_gaps else ():
            conditional = gaussians.covariance.conditional(k, gaps)
            residuals[index[chosen]] = conditional.fill(residuals[index[chosen]])
            log_determinants[index[chosen]] += conditional.log_determinants()
        residuals[index] = gaussians.covariance.whiten(k, residuals[index])
    return np.einsum("ij,ij->i", residuals, residuals), log_determinants


def _products(
    gaussians: Densities, left: LeftOut, coupled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray | int]:
    """vᵀPv, uᵀPv and uᵀPu under each class's precision, then ln|Σ| and the rank.

    u is a row less its own centre, and v the row less that class's. In a class that is not
    `coupled` to the others, u matters for its own rows only, where it is v.
    """
    gaussians = gaussians.reduced if left.reduced else gaussians
    rows, codes, centres = left.rows, left.codes, gaussians.centres
    vv = uv = uu = gaussians.distances(rows, cells=rows.size)
    if gaussians.distances.shared:
        present, place = np.unique(codes, return_inverse=True)
        uu = vv[left.own][None]
        uv = (uu + vv - gaussians.distances(centres[present])[:, place]) / 2
    elif coupled.any():
        uv, uu = vv.copy(), vv.copy()
        for k, centre in zip(np.flatnonzero(coupled).tolist(), centres[coupled], strict=True):
            apart = gaussians.covariance.whiten(k, centre - centres)
            cross = np.einsum(
                "ij,ij->i", rows - centre, gaussians.covariance.slopes(k, apart)[codes]
            )
            uv[k] += cross
            uu[k] += 2 * cross + np.vecdot(apart, apart)[codes]
    if not np.isnan(vv[0].sum()):
        return vv, uv, uu, gaussians.covariance.log_determinants[:, None], gaussians.rank
    uv, uu = uv.copy(), np.array(np.broadcast_to(uu, vv.shape))
    log_determinants = gaussians.covariance.log_determinants[:, None] + np.zeros(vv.shape)
    rank = np.full(len(codes), gaussians.rank)
    for index, gaps in incomplete_parts(rows):
        rank[index] = gaussians.covariance.observed_rank(gaps)
        for k, conditional, log_determinant in gaussians.conditionals(gaps):
            u = v = gaussians.covariance.whiten(k, conditional.fill(rows[index] - centres[k]))
            if coupled[k % len(coupled)]:
                u = gaussians.covariance.whiten(
                    k, conditional.fill(rows[index] - centres[codes[index]])
                )
            vv[k, index], uv[k, index], uu[k, index] = (
                np.vecdot(v, v),
                np.vecdot(u, v),
                np.vecdot(u, u),
            )
            log_determinants[k, index] = log_determinant
    return vv, uv, uu, log_determinants, rank


def of_naive(
    estimate: Estimate, scaled: ScaledMoments, left: LeftOut
) -> tuple[np.ndarray, np.ndarray]:
    """Naive Bayes: the own class changes, and so does any class that borrows a pooled variance."""
    gaussians, codes = estimate.gaussians, left.codes
    values = gaussians.corrected_log_density(left.rows, gaussians.log_density(left.rows))
    rho, scatters = left.inflation(scaled.count)[:, None], scaled.scatters()

    def less(centres: np.ndarray) -> np.ndarray:
        return (left.rows - centres)[:, scaled.live] / scaled.scale

    def log_density(residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
        terms = residuals**2 / variances + np.log(2 * np.pi * variances * scaled.scale**2)
        return -0.5 * np.nansum(terms, axis=1)

    residuals = less(scaled.centres[codes])
    removed = np.nan_to_num(left.weights[:, None] * rho * residuals**2)
    common = (scaled.within - removed) / (scaled.total - left.weights[:, None])
    for k in np.flatnonzero((scatters <= NEGLIGIBLE * scaled.count[:, None]).any(axis=1)):
        variances = naive_variances(scatters[k], scaled.count[k], common)
        values[k] = log_density(less(scaled.centres[k]), variances)
    rest = scatters[codes] - removed
    count = np.maximum(scaled.count[codes] - left.weights, 1e-300)[:, None]
    values[left.own] = log_density(rho * residuals, naive_variances(rest, count, common))
    return values, (rest < _SINGULAR * scatters[codes]).any(axis=1)


def of_nearest(
    estimate: Estimate, scaled: ScaledMoments, left: LeftOut
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest mean: the own mean moves away, and the one variance shrinks."""
    gaussians, rho = estimate.gaussians, left.inflation(scaled.count)
    distances = gaussians.corrected_distances(left.rows, gaussians.distances(left.rows))
    kept = 1 - left.weights * rho * distances[left.own] / (scaled.total * max(scaled.width, 1))
    distances[left.own] *= rho**2
    refit = (kept < _SINGULAR) | (not scaled.within.any())
    return -0.5 * distances * (1 - left.weights / scaled.total) / np.maximum(kept, 1e-12), refit
