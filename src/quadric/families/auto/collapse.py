"""A weighted sum of Gaussians' log densities as the log density of one, up to a constant."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from quadric.covariance import FullCovariance
from quadric.covariance.linalg import factor_of_precision
from quadric.covariance.spanned import LowRankCovariance
from quadric.covariance.woodbury import Woodbury
from quadric.densities import Densities
from quadric.estimation.scaled import ScaledMoments


def sum_of_precisions(
    scaled: ScaledMoments, parts: Iterable[Densities], weights: np.ndarray
) -> tuple[Densities, np.ndarray]:
    """Gaussians whose precisions are the weighted sums, and the same sums of the parts' ln|Σ|.

    Their own log-determinants are those of the precisions divided by the total weight.
    """
    power = scaled.width * np.log(weights.sum())
    if span := scaled.span:
        inners = [cast(Woodbury, part.reduced.covariance) for part in parts]
        inner = Woodbury.sum_of(span, inners, weights)
        inner = replace(inner, log_determinants=inner.log_determinants + power)
        blended = weights @ np.broadcast_arrays(*(each.log_determinants for each in inners))
        return Densities(scaled.centres, LowRankCovariance.of(span, inner)), blended
    precisions, blended = np.zeros((1, scaled.width, scaled.width)), np.zeros(1)
    live = np.ix_(scaled.live, scaled.live)
    for part, weight in zip(parts, weights, strict=True):
        each = np.array([part.covariance.precision(k)[live] for k in range(len(part.covariance))])
        each *= np.outer(scaled.scale, scaled.scale) * weight
        precisions = np.add(each, precisions, out=each)  # the shared ones come first
        blended = blended + weight * part.covariance.log_determinants
    factors = factor_of_precision(precisions)
    volumes = power - 2 * np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
    return scaled.gaussians(FullCovariance, factors, volumes), blended
