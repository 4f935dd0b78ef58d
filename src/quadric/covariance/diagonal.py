"""Variances without correlations."""

from typing import Self

import numpy as np

from quadric.covariance.base import Covariance, Scatter
from quadric.covariance.conditioning import Conditional, Gaps
from quadric.covariance.full import FullScatter
from quadric.limits import MOST_WIDE_FEATURES


class DiagonalScatter(Scatter):
    """(K, d)."""

    name, most_features, correlated = "diagonal", MOST_WIDE_FEATURES, False

    @staticmethod
    def shape(classes: int, width: int) -> tuple[int, ...]:
        return classes, width

    @property
    def diagonal(self) -> np.ndarray:
        return self.values

    def plus_outer(self, vectors: np.ndarray, weights: np.ndarray) -> Self:
        return self.plus_diagonal(vectors * weights[:, None] * vectors)

    def plus_diagonal(self, extra: np.ndarray) -> Self:
        return type(self)(self.values + extra)

    def clear(self, constant: np.ndarray) -> None:
        self.values[constant] = 0

    def after_removal(self, changed: list[int], slack: float) -> Self | None:
        return self if (self.values >= 0).all() else None

    def of_columns(self, columns: np.ndarray | list[int]) -> Self:
        return type(self)(self.values.take(columns, axis=1))

    def units(self, scale: np.ndarray) -> np.ndarray:
        return scale * scale

    def along(self, directions: np.ndarray) -> np.ndarray:
        return np.einsum("kd,di,dj->kij", self.values, directions, directions)

    def matrices(self) -> np.ndarray:
        return FullScatter.zeros(*self.values.shape).plus_diagonal(self.values).values

    def pooled_rows(self, columns: np.ndarray | list[int]) -> np.ndarray:
        own = np.asarray(columns)[:, None] == np.arange(self.values.shape[1])
        return own * self.values.sum(axis=0)


class DiagonalCovariance(Covariance):
    """The `factors` are inverse standard deviations, (K, d) or (1, d)."""

    def whiten(self, k: int, residuals: np.ndarray) -> np.ndarray:
        return residuals * self.factors[k % len(self)]

    def slopes(self, k: int, whitened: np.ndarray) -> np.ndarray:
        return self.whiten(k, whitened)

    def precision(self, k: int) -> np.ndarray:
        return np.diag(self.factors[k % len(self)] ** 2)

    def conditional(self, k: int, gaps: Gaps) -> Conditional:
        return Conditional(gaps, self.factors[k % len(self)] ** 2 + ~self.live)
