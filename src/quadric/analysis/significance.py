"""The classical tests of a discriminant analysis, from sums of squares and eigenvalues."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc


@dataclass(frozen=True)
class Test:
    """A test, or an array of them. Numbers that do not exist are NaN, and `reason` says why.

    Attributes:
        statistic: Such as Wilks' Λ.
        law: "F" or "chi-squared".
        value: The statistic's transformation that follows the law, exactly or nearly.
        dof: The law's degrees of freedom: two for F.
    """

    statistic: Any = math.nan
    law: str | None = None
    value: Any = math.nan
    dof: tuple[Any, ...] = ()
    p_value: Any = math.nan
    reason: str | None = None

    def unless(self, reason: str | None) -> Test:
        """Given a reason why the law does not hold, the bare statistic."""
        if reason is None or self.reason is not None:
            return self
        nothing = np.full(np.shape(self.statistic), np.nan)[()]
        return replace(self, law=None, value=nothing, dof=(), p_value=nothing, reason=reason)


def f_test(statistic: Any, value: Any, first: Any, second: Any) -> Test:
    """The test of a `value` that follows F on those degrees of freedom."""
    return Test(statistic, "F", value, (first, second), fdtrc(first, second, value))


def chi_squared_test(statistic: Any, value: Any, dof: Any) -> Test:
    """The test of a `value` that follows χ²."""
    return Test(statistic, "chi-squared", value, (dof,), chdtrc(dof, np.maximum(value, 0)))


def one_way(within: np.ndarray, between: np.ndarray, rows: float, classes: int) -> Test:
    """Each variable's analysis of variance. The statistic is its own Λ."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = between / within * (rows - classes) / (classes - 1)
    return f_test(within / (within + between), ratio, classes - 1, rows - classes)


def independence(counts: np.ndarray) -> Test:
    """Pearson's test of a table of classes × levels."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return Test(reason="It has one level, or values in one class only.")
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = float(np.sum((counts - expected) ** 2 / expected))
    test = chi_squared_test(statistic, statistic, math.prod(size - 1 for size in counts.shape))
    sparse = expected.min() < 1 or np.mean(expected < 5) > 0.2  # Cochran's rule
    return test.unless("Too many of its expected counts are below 5." if sparse else None)


def wilks(log_lambda: float, width: int, hypothesis: float, error: float) -> Test:
    """Wilks' Λ with Rao's F, which is exact for up to two variables or three classes.

    `hypothesis` and `error` are the degrees of freedom of B and W.
    """
    first, squares = width * hypothesis, width**2 + hypothesis**2 - 5
    root = math.sqrt((first**2 - 4) / squares) if squares > 0 else 1.0
    second = root * (error - (width - hypothesis + 1) / 2) - (first - 2) / 2
    ratio = math.expm1(-log_lambda / root) * second / first
    return f_test(math.exp(log_lambda), ratio, first, second)


def pillai(eigenvalues: np.ndarray, width: int, hypothesis: float, error: float) -> Test:
    """Pillai's trace with its approximate F, from the eigenvalues of W⁻¹B."""
    trace, rest = np.sum(eigenvalues / (1 + eigenvalues)), np.sum(1 / (1 + eigenvalues))
    first, second = width * hypothesis, len(eigenvalues) * (error - width + len(eigenvalues))
    return f_test(float(trace), float(trace / rest * second / first), first, second)


def remaining(eigenvalues: np.ndarray, width: int, hypothesis: float, error: float) -> Test:
    """Bartlett's tests that a discriminant and all after it are chance. The statistic is Λ."""
    logs, before = np.cumsum(np.log1p(eigenvalues)[::-1])[::-1], np.arange(len(eigenvalues))
    value = (error - (width - hypothesis + 1) / 2) * logs
    return chi_squared_test(np.exp(-logs), value, (width - before) * (hypothesis - before))


def box_m(covariances: np.ndarray, freedom: np.ndarray) -> Test:
    """Box's test that classes have one covariance, from their unbiased ones (K, d, d)."""
    classes, width, total = len(freedom), covariances.shape[1], freedom.sum()
    pooled = np.tensordot(freedom / total, covariances, 1)
    statistic = float(freedom @ (np.linalg.slogdet(pooled)[1] - np.linalg.slogdet(covariances)[1]))
    shape = (2 * width**2 + 3 * width - 1) / (6 * (width + 1) * (classes - 1))
    correction = 1 - shape * (np.sum(1 / freedom) - 1 / total)
    dof = width * (width + 1) // 2 * (classes - 1)
    return chi_squared_test(statistic, float(statistic * correction), dof)


def hotelling(squared_distances: np.ndarray, count: np.ndarray, width: int) -> Test:
    """The F test of each pair's Mahalanobis D², (K, K), under the covariance of all K classes."""
    error, harmonic = count.sum() - len(count), 1 / np.add.outer(1 / count, 1 / count)
    ratio = squared_distances * harmonic * (error - width + 1) / (error * width)
    return f_test(squared_distances, ratio, width, error - width + 1)
