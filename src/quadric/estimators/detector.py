"""`GaussianDetector`: which rows do not fit the others."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from quadric.data.device import Array, beside
from quadric.data.rows import Data
from quadric.detector import Detector
from quadric.estimators.base import GaussianEstimator

_FARTHEST = np.finfo(np.float64).max


class GaussianDetector(OutlierMixin, GaussianEstimator[Detector]):
    """Flags rows that lie too far from one Gaussian. NaN in `X` is a gap.

    Args:
        alpha: The share of new, ordinary rows that are flagged. It is exact for Gaussian rows, and
            calibrated on held-out rows where those do not agree with the exact law.
        robust: Whether `fit` sets aside rows that stand clearly apart, which `set_aside_` lists.
        forgetting: Each new row multiplies the weights of all earlier ones by this.
        categorical: Names or positions of categories that are coded as numbers.

    >>> rows = np.random.default_rng(0).normal(size=(50, 3))
    >>> GaussianDetector().fit(rows).predict([[0, 0, 0], [0, 9, 0]])
    array([ 1, -1])
    """

    unfitted = Detector()

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        robust: bool = True,
        forgetting: float | None = None,
        categorical: Any = None,
    ) -> None:
        self.alpha = alpha
        self.robust = robust
        self.forgetting = forgetting
        self.categorical = categorical

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Fit to rows (n, d), by EM if there are gaps. `y` is ignored."""
        return self._fit(X, None, sample_weight)

    def partial_fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Add rows, all of them. Rows with gaps take one step of EM."""
        return self._learn(X, None, sample_weight)

    def unlearn(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Remove rows that were learned, in place. If that cannot be done, nothing changes."""
        return self._unlearn(X, None, sample_weight)

    def typicality(self, X: Data, *, training: bool = False) -> Array:
        """p-values, (n,). Say `training=True` for rows that were fitted, which lie closer in."""
        return beside(X, self.model_.typicality(self._rows(X), training))

    def predict(self, X: Data) -> Array:
        """+1 for a typical new row and −1 for an atypical one, (n,)."""
        scores = self._scores(X)
        flags = np.ones(len(scores), int)
        flags[scores < self.offset_] = -1
        return beside(X, flags)

    def fit_predict(self, X: Data, y: None = None, sample_weight: Data = None) -> Array:
        """Fit, and flag the rows themselves, each as a fit without it would."""
        self.fit(X, y, sample_weight)
        chances = self.model_.typicality(self._rows(X), training=True)
        return beside(X, np.where(chances < self.alpha, -1, 1))

    def decision_function(self, X: Data) -> Array:
        """`score_samples` less `offset_`: negative for an atypical row, (n,)."""
        return self.score_samples(X) - self.offset_

    def score_samples(self, X: Data) -> Array:
        """Minus the squared distance, (n,); with gaps, that of an equally typical complete row."""
        return beside(X, self._scores(X))

    def contributions(self, X: Data) -> Array:
        """Each feature's part of the squared distance, (n, d): the largest says why a row is odd.

        It is 0 for a gap, and infinite for a departure from what was always constant.
        """
        return beside(X, self.model_.contributions(self._rows(X)))

    @property
    def offset_(self) -> float:
        """The `score_samples` below which a row is atypical."""
        return -float(min(self.model_.limit, _FARTHEST / 2))

    @property
    def location_(self) -> np.ndarray:
        """The mean, (d,)."""
        return self.model_.moments.mean[0].copy()

    def _scores(self, X: Data) -> np.ndarray:
        distances = self.model_.squared_distances(self._rows(X))
        scores = np.minimum(distances, _FARTHEST, out=distances)
        return np.negative(scores, out=scores)
