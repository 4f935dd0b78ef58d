"""Variances without correlations, from running sums of squares."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from quadric.covariance.linalg import NEGLIGIBLE
from quadric.estimation.scaled import ScaledMoments
from quadric.recursive.base import Recursion, Run, before_each

Variances = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From scaled sums of squares (…, K, d) and counts (…, K, 1) to scaled variances."""


class SumsOfSquares(Recursion):
    """Each class's sum of squares in each live feature, in the units that `scaled` has now."""

    def __init__(self, scaled: ScaledMoments, variances: Variances) -> None:
        self._squares, self._variances, self._scale = scaled.scatters(), variances, scaled.scale
        self._live = slice(None) if scaled.live.all() else np.flatnonzero(scaled.live)

    @classmethod
    def of(cls, scaled: ScaledMoments, variances: Variances) -> SumsOfSquares | None:
        """Unless a feature has no spread in any class: its variance then depends on the scale."""
        spread = scaled.width and scaled.within.min() > NEGLIGIBLE * scaled.total
        return cls(scaled, variances) if spread and scaled.has_plain_weights else None

    def log_densities(
        self, count: np.ndarray, growth: float, shifts: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        return self._of(self._squares / growth, count, residuals)

    def add(self, code: int, innovation: np.ndarray, growth: float) -> bool:
        self._squares[code] += self._squared(innovation)
        return True

    def along(self, run: Run) -> np.ndarray:
        steps = np.zeros((len(run.codes), *self._squares.shape))
        steps[np.arange(len(steps)), run.codes] = self._squared(run.innovations)
        squares = before_each(self._squares, steps) / run.growth[:, :, None]
        return self._of(squares, run.count, run.residuals)

    def _of(self, squares: np.ndarray, count: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        variances = self._variances(squares, count[..., None])
        terms = self._squared(residuals) / variances + np.log(variances)
        return np.add.reduce(terms, axis=-1) / -2

    def _squared(self, residuals: np.ndarray) -> np.ndarray:
        return np.square(residuals[..., self._live] / self._scale)
