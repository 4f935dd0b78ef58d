"""Least variances for flags: columns of 0 and 1, such as a category's indicators.

A flag that is seldom set has almost no variance in some class, so that one row in which it is set
would decide everything. Flags are known by their moments, a variance of p (1 − p) for a mean of p.

A low-rank covariance has no room for a diagonal of its own, so there the target D is raised.
"""

import numpy as np

from quadric.estimation.scaled import ScaledMoments

LEAST_OWN_VARIANCE = 0.16  # that of a flag which is set in one row of five
_SMALL_CLASS = 20  # a smaller one would drown the flags that tell the other classes apart


def own_floor(scaled: ScaledMoments) -> np.ndarray:
    """(live,), the scaled variance to add where each class has its own covariance."""
    return _topped_up(scaled, LEAST_OWN_VARIANCE * (not scaled.moments.scatter.factored))


def pooled_floor(scaled: ScaledMoments) -> np.ndarray:
    """(live,), the same for a pooled one: as if the flag were set once in the smallest class."""
    smallest = max(scaled.count[scaled.count > 0].min(), _SMALL_CLASS)
    return _topped_up(scaled, (not scaled.moments.scatter.factored) / smallest)


def with_flags_in_target(scaled: ScaledMoments) -> ScaledMoments:
    """The moments with the least variances added to D, if their scatter is of low rank."""
    floor = _topped_up(scaled, LEAST_OWN_VARIANCE * scaled.moments.scatter.factored)
    return scaled.with_target_raised(floor) if floor.any() else scaled


def has_flags(scaled: ScaledMoments) -> bool:
    """Whether any live feature is one."""
    return bool(_topped_up(scaled, 1.0).any())


def shortfall(mean: np.ndarray, variance: np.ndarray, least: float, gapped: bool) -> np.ndarray:
    """What the variances of flags lack of the `least`; 0 for other features."""
    # EM fills a flag's gaps with values that are neither 0 nor 1.
    slack = variance * (0.25 if gapped else 1e-6) + 4e-15 * mean
    share = np.minimum(np.maximum(mean, 0), 1)
    is_flag = (mean == share) & (np.abs(variance - share * (1 - share)) <= slack)
    return is_flag * np.maximum(least - variance, 0)


def _topped_up(scaled: ScaledMoments, least: float) -> np.ndarray:
    if not least:
        return np.zeros(scaled.width)
    mean, variance = scaled.overall_mean[scaled.live], scaled.variance[scaled.live]
    return shortfall(mean, variance, least, bool(scaled.moments.incomplete.any())) / scaled.scale**2
