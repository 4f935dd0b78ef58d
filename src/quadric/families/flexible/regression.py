"""Fisher's model of many features, with a ridge, as a regression of the classes' indicators.

Its fitted values give the Gaussian log densities exactly. With enough features they also estimate
the classes' probabilities themselves, where the Gaussian's would be wrong; so it has two readings.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quadric.covariance.linalg import whiten
from quadric.moments import ClassMoments

_LEAST_SHARE = 1e-9  # for a class that has no rows yet, or is long forgotten
_SOFTNESS = 0.005  # × a class's share is the square of the fitted value at which its log levels off


@dataclass(frozen=True, eq=False)
class Regression:
    """The fitted values are `shares` + `slopes` (x − `centre`), for p features and K classes.

    Attributes:
        factor: (p, p), whitens by the total scatter plus the penalty.
        residual_precision: (K, K), of the indicators given the features.
        total: The number of observations.
    """

    centre: np.ndarray
    shares: np.ndarray
    slopes: np.ndarray
    factor: np.ndarray
    residual_precision: np.ndarray
    total: float

    @classmethod
    def each(
        cls, moments: ClassMoments, unit: float, penalties: list[np.ndarray]
    ) -> list[Regression]:
        """One for each penalty (p, p). An observation weighs `unit`."""
        count = moments.count / unit
        total = float(count.sum())
        centre = count @ moments.mean / total
        cross = (moments.mean - centre) * count[:, None]
        scatter = moments.scatter.matrices()[0] / unit + cross.T @ (moments.mean - centre)
        shares, fits = np.maximum(count / total, _LEAST_SHARE), []
        for penalty in penalties:
            factor = whiten((scatter + penalty)[None])[0][0]
            whitened = cross @ factor.T
            precision = np.linalg.inv(np.diag(shares) - whitened @ whitened.T / total)
            fits.append(cls(centre, shares, whitened @ factor, factor, precision, total))
        return fits

    def left_out(
        self, features: np.ndarray, codes: np.ndarray, removed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both `Readings` (K, n) of rows (p, n), less so many of their observations each."""
        centred = features - self.centre[:, None]
        whitened = self.factor @ centred
        leverage = np.einsum("pn,pn->n", whitened, whitened) + 1 / self.total
        kept = np.maximum(1 - removed * leverage, 1e-6)
        own = np.arange(len(self.shares))[:, None] == codes
        residuals = (own - self.shares[:, None] - self.slopes @ centred) / kept
        (gaussian,), (logs,) = Readings([self])((own - residuals)[None])
        gaussian += self._downdate(own, residuals, removed / self.total, kept)
        return gaussian, logs

    def _downdate(
        self, own: np.ndarray, residuals: np.ndarray, gone: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """What the Gaussian reading gains as a row leaves the residuals' scatter and the shares."""
        pulls, shares = self.residual_precision @ residuals, self.shares @ own
        remaining = np.maximum(1 - gone * kept * (residuals * pulls).sum(axis=0), 1e-9)
        cross = pulls - ((own - residuals) * pulls).sum(axis=0)
        rarer = 1 / np.maximum(shares - gone, _LEAST_SHARE) - 1 / shares
        return (own * rarer - gone * kept * cross**2 / remaining) / 2


class Readings:
    """Turns the fitted values of R regressions into scores: all Gaussian ones, then all logs."""

    def __init__(self, fits: list[Regression]) -> None:
        self.precisions = np.array([fit.residual_precision for fit in fits])
        shares = fits[0].shares[:, None]
        self.levels = (1 / shares - self.precisions.diagonal(0, 1, 2)[:, :, None]) / 2
        self.softness = _SOFTNESS * shares
        self.at_shares = shares + np.sqrt(shares**2 + self.softness)

    def __call__(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two of (R, K, n), from one."""
        positive = fitted + np.sqrt(fitted * fitted + self.softness)
        return self.precisions @ fitted + self.levels, np.log(positive / self.at_shares)
