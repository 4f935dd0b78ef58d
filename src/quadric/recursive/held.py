"""Covariances that stay as they are, while the centres and the priors move."""

import numpy as np

from quadric.decide.rule import Rule
from quadric.recursive.base import Recursion, Run


class HeldCovariances(Recursion):
    """Those of a Gaussian `rule`, with its tempering."""

    def __init__(self, rule: Rule) -> None:
        self._covariance, self._peaks = rule.densities.covariance, rule.intercepts - rule.log_priors
        self._decay = -0.5 * (1.0 if rule.tempering is None else rule.tempering.sharpness)

    def log_densities(
        self, count: np.ndarray, growth: float, shifts: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        return self._of(residuals)

    def add(self, code: int, innovation: np.ndarray, growth: float) -> bool:
        return True

    def along(self, run: Run) -> np.ndarray:
        return self._of(run.residuals.swapaxes(0, 1))

    def _of(self, residuals: np.ndarray) -> np.ndarray:
        """From (K, …, d) to (…, K)."""
        covariance = self._covariance
        if len(covariance) == 1:
            whitened = covariance.whiten(0, residuals.reshape(-1, residuals.shape[-1]))
            whitened = whitened.reshape(residuals.shape)
        else:
            whitened = np.array([covariance.whiten(k, each) for k, each in enumerate(residuals)])
        return np.vecdot(whitened, whitened).T * self._decay + self._peaks
