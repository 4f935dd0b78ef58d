"""Quantiles of each mean, standard deviation and correlation under a Normal-Wishart.

Without gaps they are exact. With gaps, each parameter has the law that it would have after as many
complete rows as tell as much about it.
"""

from dataclasses import dataclass

import numpy as np

from quadric.inference.correlation import correlation_of, correlation_quantiles
from quadric.inference.wishart import Wishart
from quadric.moments.missing import MissingInformation


@dataclass(frozen=True, eq=False)
class Marginals:
    """At the probabilities `tails`, (p, 1). Each method takes the `dof` of complete rows."""

    wishart: Wishart
    strength: float
    missing: MissingInformation
    tails: np.ndarray

    def mean_offsets(self, dof: float) -> np.ndarray:
        """From the centre, (p, d), by Student's t with Satterthwaite's degrees of freedom."""
        from scipy.special import stdtrit

        inflation = 1 + self.missing.mean / self.strength
        error = np.sqrt(self._scatter * inflation / (self.strength * dof))
        # The excess rests on the variance left by regressing a column's values on the others.
        observed_dof = self.wishart.dof - self.missing.cells
        residual_dof = observed_dof - (self.wishart.width - 1)
        residual_dof = np.where(residual_dof >= 1, residual_dof, np.maximum(observed_dof, 1))
        effective = 1 / (inflation**-2 / dof + (1 - inflation**-2) / residual_dof)
        return error * stdtrit(effective, self.tails) * self._told

    def deviations(self, dof: float) -> np.ndarray:
        """(p, d), by the χ² law."""
        from scipy.special import chdtri

        share = self._shares.diagonal()
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            return np.sqrt(self._scatter * share / chdtri(dof * share, self.tails)) * self._told

    def correlations(self, dof: float) -> np.ndarray:
        """(p, d, d)."""
        correlation = correlation_of(self.wishart.inverse_scale)
        return correlation_quantiles(correlation, dof * self._shares, self.tails[:, 0])

    @property
    def _scatter(self) -> np.ndarray:
        return self.wishart.inverse_scale.diagonal()

    @property
    def _shares(self) -> np.ndarray:
        """(d, d), of the complete information on each variance and correlation."""
        shares = 1 / (1 + self.missing.spread / (self.wishart.dof + 1))
        return np.broadcast_to(shares, self.wishart.inverse_scale.shape)

    @property
    def _told(self) -> np.ndarray:
        """1, or NaN for a column whose gaps leave it less than two values."""
        few = (self.missing.cells > 0) & (self.wishart.dof - self.missing.cells < 1 - 1e-9)
        return np.where(few, np.nan, 1)
