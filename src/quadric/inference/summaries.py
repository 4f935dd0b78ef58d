"""What the priors return."""

from typing import NamedTuple, TypeAlias

import numpy as np

from quadric.data.rows import Data
from quadric.errors import InputError

Value: TypeAlias = Data
"""An array; in a prior stated with numbers, the same without its feature axes."""


class Parameters(NamedTuple):
    """A Gaussian's mean (..., d) and precision (..., d, d)."""

    mean: Value
    precision: Value


class Interval(NamedTuple):
    """The ends of equal-tailed credible intervals."""

    low: Value
    high: Value


class Intervals(NamedTuple):
    """Intervals for each mean (d,), standard deviation (d,) and correlation (d, d).

    What the prior takes as known has an interval of no width.
    """

    mean: Interval
    sd: Interval
    correlation: Interval


def tail_probabilities(level: float) -> np.ndarray:
    """The probabilities below the two ends of an interval, (2, 1)."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    return np.array([[1 - level], [1 + level]]) / 2


def shown(values: np.ndarray, axes: int, scalar: bool) -> Value:
    """`values`, without its last `axes` feature axes if the prior is `scalar`."""
    if not scalar:
        return values
    values = values.reshape(values.shape[: values.ndim - axes])
    return values if values.ndim else float(values)


def intervals(mean: np.ndarray, sd: np.ndarray, correlation: np.ndarray, scalar: bool) -> Intervals:
    """Intervals from their stacked ends: (2, d), (2, d) and (2, d, d)."""
    parts = (mean, 1), (sd, 1), (correlation, 2)
    return Intervals(*(Interval(*(shown(e, axes, scalar) for e in ends)) for ends, axes in parts))
