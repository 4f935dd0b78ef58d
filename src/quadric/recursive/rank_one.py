"""Whole covariances that each row changes by rank one. docs/formulas.md derives the steps."""

from __future__ import annotations

import math

import numpy as np

from quadric.covariance import Covariance, FullCovariance
from quadric.covariance.linalg import RANK_TOLERANCE, whiten
from quadric.densities import log_decay, log_peak
from quadric.estimation.regularised import Estimate, student_shape
from quadric.estimation.scaled import ScaledMoments
from quadric.recursive.base import LEAST_DENOMINATOR, Recursion, Run, before_each, leading

_MOST_LEVERAGE = 100.0  # a row that stretches a scatter by more may leave it singular to rounding
_MARGIN = 30.0  # how far from singular a covariance must stay


class RankOne(Recursion):
    """Σ_k = Ψ_k / h_k. A row adds its innovation's square to the Ψ of its class, and 1 to its h;
    and the `pooling` share of those to the other classes'.

    What is kept is F with F Ψ Fᵀ = I, which need not stay triangular, and ln|Ψ|.
    """

    def __init__(
        self, scaled: ScaledMoments, estimate: Estimate, pooling: float, prior_rows: float
    ) -> None:
        regularisation = estimate.regularisation
        assert regularisation is not None
        covariance, denominator = estimate.gaussians.covariance, regularisation.denominator
        self._factors = covariance.factors / np.sqrt(denominator)[:, None, None]
        self._log_determinants = covariance.log_determinants + covariance.rank * np.log(denominator)
        self._rank, self._extra_dof = covariance.rank, estimate.extra_dof
        self.most_growth = min(self.most_growth, _headroom(scaled, covariance))
        self._pooling, self.prior_rows = pooling, prior_rows
        self._lost = 0 if regularisation.counts_rows or prior_rows else 1
        self._fixed_part = denominator - self._counted(scaled.count)
        self._least = np.full(len(denominator), LEAST_DENOMINATOR)
        if (incomplete := scaled.moments.incomplete).any():  # too few complete rows need repair
            needed = self._counted(incomplete) + scaled.width + len(incomplete)
            self._least += needed * (regularisation.borrowed == 0)

    @classmethod
    def of(
        cls, scaled: ScaledMoments, estimate: Estimate, pooling: float, prior_rows: float = 0.0
    ) -> RankOne | None:
        """For an estimate that is neither shrunk nor repaired, nor near to needing it."""
        regularisation, covariance = estimate.regularisation, estimate.gaussians.covariance
        if regularisation is None or not isinstance(covariance, FullCovariance):
            return None
        borrows = (regularisation.borrowed * scaled.count).any()
        if borrows or regularisation.ridge.any() or not scaled.has_plain_weights:
            return None
        return (
            cls(scaled, estimate, pooling, prior_rows)
            if _headroom(scaled, covariance) > 1
            else None
        )

    def log_densities(
        self, count: np.ndarray, growth: float, shifts: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        if self._pooling == 1:
            whitened = residuals @ self._factors[0].T
        else:
            whitened = np.matvec(self._factors, residuals)
        return self._of(count, growth, np.vecdot(whitened, whitened), self._log_determinants)

    def add(self, code: int, innovation: np.ndarray, growth: float) -> bool:
        if self._pooling in (0, 1):
            return self._stretch(0 if self._pooling else code, innovation, growth)
        shared = innovation * math.sqrt(self._pooling)
        classes = range(len(self._factors))
        return all(self._stretch(k, innovation if k == code else shared, growth) for k in classes)

    def along(self, run: Run) -> np.ndarray:
        classes = np.arange(len(self._factors))[:, None]
        shares = np.where(run.codes == classes, 1.0, self._pooling)
        innovations = (run.innovations @ self._factors.mT) * np.sqrt(shares)[:, :, None]
        leverages = np.vecdot(innovations, innovations).max(axis=0) / run.growth[:, 0]
        if not (length := leading(leverages < _MOST_LEVERAGE)):
            return run.count[:0]
        run = run.head(length)
        residuals = run.residuals.swapaxes(0, 1) @ self._factors.mT
        distances, stretches = _distances_in_turn(innovations[:, :length], residuals)
        return self._of(run.count, run.growth, distances.T, self._log_determinants + stretches.T)

    def _stretch(self, k: int, innovation: np.ndarray, growth: float) -> bool:
        """Ψ_k plus the innovation's square."""
        factor = self._factors[k]
        whitened = factor.dot(innovation)
        leverage = float(whitened.dot(whitened))
        root = math.sqrt(1 + leverage)
        factor -= (whitened / (root * (root + 1)))[:, None] * whitened.dot(factor)
        self._log_determinants[k] += math.log1p(leverage)
        return leverage < _MOST_LEVERAGE

    def _counted(self, count: np.ndarray) -> np.ndarray:
        """The part of each h that the rows make up."""
        own = np.maximum(count - 1, 0) if self._lost else count
        if not self._pooling:
            return own
        total = np.add.reduce(own, axis=-1, keepdims=True)
        return total if self._pooling == 1 else own + self._pooling * (total - own)

    def _of(
        self,
        count: np.ndarray,
        growth: np.ndarray | float,
        distances: np.ndarray,
        log_determinants: np.ndarray,
    ) -> np.ndarray:
        """Log densities from squared distances and log-determinants under Ψ."""
        denominator = self._counted(count) + self._fixed_part
        divisor, dof = denominator * growth, None
        divisor[denominator < self._least] = np.nan
        if self._extra_dof is not None:
            strength = count + self.prior_rows if self.prior_rows else np.maximum(count, 1)
            dof, widening = student_shape(denominator, strength, self._extra_dof)
            divisor /= widening
        peaks = log_peak(log_determinants - self._rank * np.log(divisor), self._rank, dof)
        return peaks + log_decay(distances * divisor, self._rank, dof)


def _headroom(scaled: ScaledMoments, covariance: Covariance) -> float:
    """By how much the least variance may fall before the rank is in doubt.

    As in `whiten_if_regular`, traces bound the extreme eigenvalues.
    """
    factors = covariance.factors[:, :, scaled.live] * scaled.scale
    spread = np.einsum("kij,kij->k", factors, factors).max() * scaled.width
    return 1 / max(spread * RANK_TOLERANCE * _MARGIN, 1e-300)


def _distances_in_turn(
    innovations: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With Ψ_t = I plus the squares of the innovations before row t: vᵀ Ψ_t⁻¹ v for that row's
    residuals v, and ln|Ψ_t|. Both arguments are (K, n, d), or the first (1, n, d).

    Ψ is factorised at the start of each block of rows. Inside a block, the Cholesky factor of
    I + U Uᵀ holds all the rank-one steps, so that no loop over rows is needed.
    """
    length, width = residuals.shape[1:]
    size = min(max(8, width // 2), 128, length)
    U, V = (_in_blocks(each, size) for each in (innovations, residuals))
    factors, at_starts = whiten(before_each(np.eye(width), U.mT @ U))
    U, V = U @ factors.mT, V @ factors.mT
    steps = whiten(U @ U.mT + np.eye(size))[0]
    earlier = np.tri(size, k=-1)
    explained = (V @ (steps @ U).mT) * earlier
    distances = np.vecdot(V, V) - np.vecdot(explained, explained)
    stretches = at_starts[:, :, None] - 2 * np.log(steps.diagonal(0, 2, 3)) @ earlier.T
    return np.hstack(distances)[:, :length], np.hstack(stretches)[:, :length]


def _in_blocks(rows: np.ndarray, size: int) -> np.ndarray:
    """From (K, n, d) to (blocks, K, size, d), filled up with zeros."""
    classes, length, width = rows.shape
    padded = np.zeros((classes, length + -length % size, width))
    padded[:, :length] = rows
    return padded.reshape(classes, -1, size, width).swapaxes(0, 1)
