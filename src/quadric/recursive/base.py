"""How the classes' covariances follow a stream: one row at a time, or along a run of rows.

Under forgetting nothing is faded here. Each row gets a larger weight than the last instead, so that
a scatter is too large by the `growth` of those weights.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

LEAST_DENOMINATOR = 1e-3
"""A covariance that stands on fewer rows is about to need repair, which is left to a refit."""


@dataclass(frozen=True, eq=False)
class Run:
    """n consecutive rows, each with the state from just before it was learned.

    Attributes:
        codes: (n,), the rows' classes.
        count: (n, K), the classes' weights.
        growth: (n, 1).
        shifts: (n, K, d), how far the centres have moved since the start.
        residuals: (n, K, d), each row less each class's centre.
        innovations: (n, d). A row adds its own times its transpose to its class's scatter.
    """

    codes: np.ndarray
    count: np.ndarray
    growth: np.ndarray
    shifts: np.ndarray
    residuals: np.ndarray
    innovations: np.ndarray

    def head(self, length: int) -> "Run":
        """The first rows."""
        return Run(*(field[:length] for field in vars(self).values()))


class Recursion(ABC):
    """The covariances of K classes in d features, which are changed in place as rows come."""

    prior_rows = 0.0
    """What a prior adds to the weight behind each centre."""
    most_growth = 1e3
    """Of the weights under forgetting. At the worst, it costs as many digits."""
    longest_run = 1 << 30
    """The most rows for `along` at a time, if they need more room than their residuals."""

    @abstractmethod
    def log_densities(
        self, count: np.ndarray, growth: float, shifts: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        """(K,), up to a constant, from a row's `residuals` (K, d). NaN if they cannot be had."""

    @abstractmethod
    def add(self, code: int, innovation: np.ndarray, growth: float) -> bool:
        """Take in a row of that class. False says that the covariances must be estimated afresh."""

    @abstractmethod
    def along(self, run: Run) -> np.ndarray:
        """The `log_densities` of the run's rows, (n, K), or of its first ones. Nothing changes."""


def before_each(start: np.ndarray | float, steps: np.ndarray) -> np.ndarray:
    """The running total from `start` of the `steps` along the first axis, just before each."""
    totals = np.empty(steps.shape)
    totals[:1], totals[1:] = start, steps[:-1]
    return np.cumsum(totals, axis=0, out=totals)


def leading(holds: np.ndarray) -> int:
    """The number of true values before the first false one."""
    return len(holds) if holds.all() else int(holds.argmin())
