"""The models that ignore correlations: naive Bayes and the nearest mean."""

import numpy as np

from quadric.covariance import DiagonalCovariance
from quadric.covariance.linalg import NEGLIGIBLE
from quadric.data.rows import columns_named
from quadric.densities import Densities
from quadric.estimation.regularised import Estimate
from quadric.estimation.scaled import ScaledMoments


def naive_variances(scatter: np.ndarray, count: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Scaled scatter / count, where a flat feature gets one pseudo-row of the `common` variance."""
    flat = scatter <= NEGLIGIBLE * count
    return (scatter + flat * np.where(common > NEGLIGIBLE, common, 1.0)) / (count + flat)


def own_variances(scatter: np.ndarray, count: np.ndarray) -> np.ndarray:
    """`naive_variances` for all classes' scatters (…, K, live) and counts (…, K, 1)."""
    variances = scatter / np.maximum(count, 1e-300)
    if np.minimum.reduce(variances, axis=None, initial=1.0) > NEGLIGIBLE:
        return variances
    common = scatter.sum(axis=-2, keepdims=True) / count.sum(axis=-2, keepdims=True)
    return naive_variances(scatter, count, common)


def one_variance(scale: np.ndarray, scatter: np.ndarray, count: np.ndarray) -> np.ndarray:
    """(…, 1, live): tr(W) / (N d) in the user's units; the mean of D if no class has any spread."""
    squares = scale**2
    trace = np.add.reduce(scatter @ squares[:, None], axis=-2, keepdims=True)
    total = np.where(trace > 0, trace / np.add.reduce(count, axis=-2, keepdims=True), squares.sum())
    return total / (max(len(scale), 1) * squares)


def naive(scaled: ScaledMoments) -> Estimate:
    """A variance for each class and feature."""
    scatter, count = scaled.scatters(), scaled.count[:, None]
    variances = own_variances(scatter, count)
    flat = (scatter <= NEGLIGIBLE * count) & (count > 0)
    notes = tuple(
        f'Class "{scaled.moments.labels[k]}" has no spread in '
        f"{columns_named(scaled.names, np.flatnonzero(scaled.live)[flat[k]])}, so it borrows some."
        for k in (np.flatnonzero(flat.any(axis=1))[:3] if flat.any() else ())
    )
    return Estimate(independent(scaled, variances), scaled.count, notes=notes)


def nearest(scaled: ScaledMoments) -> Estimate:
    """One variance for all classes and features, in the user's units."""
    variances = one_variance(scaled.scale, scaled.scatters(), scaled.count[:, None])
    return Estimate(independent(scaled, variances), scaled.count)


def independent(scaled: ScaledMoments, variances: np.ndarray) -> Densities:
    """Gaussians with these scaled variances, (K, live) or (1, live), and no correlations."""
    return scaled.gaussians(
        DiagonalCovariance, 1 / np.sqrt(variances), np.log(variances).sum(axis=1)
    )
