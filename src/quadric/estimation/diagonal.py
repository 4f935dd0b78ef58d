"""The models that ignore correlations: naive Bayes and the nearest mean."""

import numpy as np

from quadric.covariance.linalg import NEGLIGIBLE
from quadric.data.rows import Names
from quadric.densities import Densities
from quadric.estimation.regularised import Estimate, columns_named
from quadric.estimation.scaled import ScaledMoments


def naive_variances(scatter: np.ndarray, count: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Scaled scatter / count, where a flat feature gets one pseudo-row of the `common` variance."""
    flat = scatter <= NEGLIGIBLE * count
    return (scatter + flat * np.where(common > NEGLIGIBLE, common, 1.0)) / (count + flat)


def naive(pooled: ScaledMoments, names: Names = None) -> Estimate:
    """A variance for each class and feature."""
    scatter, count = pooled.scatters(), pooled.count[:, None]
    variances = naive_variances(scatter, count, pooled.within / pooled.total)
    flat = (scatter <= NEGLIGIBLE * count) & (count > 0)
    notes = tuple(
        f'Class "{pooled.moments.labels[k]}" has no spread in '
        f"{columns_named(names, np.flatnonzero(pooled.live)[flat[k]])}, so it borrows some."
        for k in (np.flatnonzero(flat.any(axis=1))[:3] if flat.any() else ())
    )
    return Estimate(_gaussians(pooled, variances), pooled.count, notes=notes)


def nearest(pooled: ScaledMoments) -> Estimate:
    """One variance for all classes and features, in the user's units."""
    return Estimate(
        _gaussians(pooled, _common_variance(pooled) / pooled.scale[None] ** 2), pooled.count
    )


def _common_variance(pooled: ScaledMoments) -> float:
    """tr(W) / (N d) in the user's units; the mean of D if no class has any spread."""
    squares = pooled.scale**2
    trace = float(pooled.within @ squares)
    return (trace / pooled.total if trace > 0 else float(squares.sum())) / max(pooled.width, 1)


def _gaussians(pooled: ScaledMoments, variances: np.ndarray) -> Densities:
    return pooled.densities(1 / np.sqrt(variances), np.log(variances).sum(axis=1))
