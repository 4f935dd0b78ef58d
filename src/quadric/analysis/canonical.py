"""Canonical discriminant analysis: the eigenvalues and eigenvectors of W⁻¹B."""

from typing import NamedTuple

import numpy as np

from quadric.analysis.sums_of_squares import ALIASED, SumsOfSquares, unaliased
from quadric.covariance.linalg import whiten
from quadric.errors import InputError, listed


class Canonical(NamedTuple):
    """The m = min(K − 1, d) discriminants, each of unit pooled variance within the classes.

    Attributes:
        features: The d names, without those that are linear combinations of earlier ones.
        eigenvalues: (m,), descending.
        raw: (d, m). A row's scores are x @ raw + constants, and average 0.
        standardised: (d, m), `raw` times the pooled standard deviations.
        structure: (d, m), the pooled correlations of the features with the discriminants.
        centroids: (K, m), the classes' mean scores. The first class's are negative.
    """

    features: list[str]
    eigenvalues: np.ndarray
    raw: np.ndarray
    constants: np.ndarray
    standardised: np.ndarray
    structure: np.ndarray
    centroids: np.ndarray


def canonical(sums: SumsOfSquares) -> Canonical:
    """The analysis. If it does not exist, an `InputError` says why."""
    chosen, within = _regular_part(sums)
    factor, freedom = whiten(within[None])[0][0], sums.scaled.total_freedom
    _, roots, axes = np.linalg.svd(sums.between_root[:, chosen] @ factor.T, full_matrices=False)
    count = min(len(sums.count) - 1, len(chosen))
    vectors = (axes[:count] @ factor).T
    vectors *= np.where(sums.apart[0, chosen] @ vectors > 0, -1, 1)
    spread = np.sqrt(within.diagonal())[:, None]
    raw = vectors * np.sqrt(freedom) / sums.unit[chosen, None]
    return Canonical(
        features=[sums.names[at] for at in chosen],
        eigenvalues=roots[:count] ** 2,
        raw=raw,
        constants=-sums.scaled.overall_mean[sums.features[chosen]] @ raw,
        standardised=vectors * spread,
        structure=within @ vectors / spread,
        centroids=sums.apart[:, chosen] @ vectors * np.sqrt(freedom),
    )


def _regular_part(sums: SumsOfSquares) -> tuple[np.ndarray, np.ndarray]:
    """The features that are not aliased, and their W."""
    everything, freedom = np.arange(len(sums.features)), sums.scaled.total_freedom
    if not len(everything):
        raise InputError("No column that has a mean varies.")
    if not sums.moments.scatter.correlated:
        raise InputError(
            "This model keeps no correlations. Fit the default, linear or quadratic one."
        )
    if freedom < len(everything):
        raise InputError(
            f"{len(everything):,} features are more than the {freedom:,.6g} degrees of freedom "
            "within the classes. Use fewer."
        )
    within = sums.matrices(everything).sum(axis=0)
    chosen = unaliased(within + sums.between_rows(everything))
    within = within[np.ix_(chosen, chosen)]
    spread = np.sqrt(np.where(within.diagonal() > ALIASED**3, within.diagonal(), np.inf))
    if len(fixed := np.delete(chosen, unaliased(within / np.outer(spread, spread)))):
        raise InputError(
            f"Within the classes, {listed(sums.names[at] for at in fixed)} cannot vary, or not "
            "without other columns. So the classes are infinitely far apart."
        )
    return chosen, within
