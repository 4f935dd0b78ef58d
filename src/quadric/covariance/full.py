"""Whole matrices: one for each class, or one that the classes share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np

from quadric.covariance.base import Covariance, Scatter
from quadric.covariance.conditioning import Conditional, Gaps
from quadric.covariance.linalg import null_directions, whiten, whiten_if_regular
from quadric.errors import InputError
from quadric.limits import MOST_FEATURES

_FLAT_PRECISION = 1e8  # stands for infinity, with an error of about its inverse either way


class FullScatter(Scatter):
    """(K, d, d)."""

    name, most_features = "full", MOST_FEATURES

    @staticmethod
    def shape(classes: int, width: int) -> tuple[int, ...]:
        return classes, width, width

    @property
    def diagonal(self) -> np.ndarray:
        return self.values.diagonal(0, 1, 2)

    def plus_outer(self, vectors: np.ndarray, weights: np.ndarray) -> Self:
        roots = vectors * np.sqrt(np.abs(weights))[:, None]
        combine = np.subtract if np.count_nonzero(weights < 0) else np.add
        for chosen in class_parts(0, len(self.values), vectors.shape[1]):
            values = self.values[chosen]
            combine(values, self._outer(roots, chosen), values)
        return self

    def plus_diagonal(self, extra: np.ndarray) -> Self:
        return type(self)(self.values + extra[:, :, None] * np.eye(extra.shape[1]))

    def clear(self, constant: np.ndarray) -> None:
        self.values[constant] = self.values.mT[constant] = 0

    def after_removal(self, changed: list[int], slack: float) -> Self | None:
        for k in changed:
            spread = np.sqrt(np.where(self.diagonal[k] > 0, self.diagonal[k], 1.0))
            try:
                np.linalg.cholesky(
                    self.values[k] / self.units(spread) + slack * np.eye(len(spread))
                )
            except np.linalg.LinAlgError:
                return None
        return self

    def of_columns(self, columns: np.ndarray | list[int]) -> Self:
        return type(self)(self.values.take(columns, axis=2).take(columns, axis=1))

    def units(self, scale: np.ndarray) -> np.ndarray:
        return scale * scale[:, None]

    def along(self, directions: np.ndarray) -> np.ndarray:
        return directions.T @ self.values @ directions

    def matrices(self) -> np.ndarray:
        return self.values

    def pooled_rows(self, columns: np.ndarray | list[int]) -> np.ndarray:
        return self.values[:, columns].sum(axis=0)

    def is_plausible(self) -> bool:
        return super().is_plausible() and all(map(_is_symmetric_and_bounded, self.values))

    def kept_as(self, structure: type[Scatter]) -> Scatter:
        return self if structure.per_class else self.pooled()

    def pooled(self) -> Scatter:
        return SharedScatter(self.values.sum(axis=0, keepdims=True))

    def _outer(self, roots: np.ndarray, chosen: slice) -> np.ndarray:
        return roots[chosen, :, None] * roots[chosen, None, :]


class SharedScatter(FullScatter):
    """(1, d, d), summed over the classes."""

    name, per_class = "shared", False

    @staticmethod
    def shape(classes: int, width: int) -> tuple[int, ...]:
        return 1, width, width

    def pooled(self) -> Scatter:
        return self

    def gathered(self, values: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
        return reduce(values, axis=0, keepdims=True)

    def of_classes(self, kept: np.ndarray | slice) -> Self:
        return self

    def placed(self, classes: int, where: np.ndarray) -> Self:
        return self

    def _outer(self, roots: np.ndarray, chosen: slice) -> np.ndarray:
        return roots.T @ roots


class FullCovariance(Covariance):
    """The `factors` are lower triangles, (K, d, d) or (1, d, d)."""

    @classmethod
    def of(cls, matrix: np.ndarray, name: str = "covariance") -> Self:
        """One matrix, factorised on its subspace if it is singular."""
        live = matrix.diagonal() > 0
        spread = np.sqrt(matrix.diagonal()[live])
        unit = (matrix[live][:, live] / np.outer(spread, spread))[None]
        whitening = whiten_if_regular(unit)
        if matrix[~live].any() or (whitening is None and np.linalg.eigvalsh(unit).min() < -1e-6):
            raise InputError(f"{name} is not positive semi-definite.")
        if whitening is not None:
            return cls.of_scaled(*whitening, live, spread)
        null = null_directions(unit[0])
        (factors, log_determinants), flat = whiten(unit + null.T @ null), null / spread
        flat_volume = np.linalg.slogdet(flat @ flat.T)[1]
        return cls.of_scaled(factors, log_determinants + flat_volume, live, spread, flat)

    def whiten(self, k: int, residuals: np.ndarray) -> np.ndarray:
        return residuals @ self.factors[k % len(self)].T

    def slopes(self, k: int, whitened: np.ndarray) -> np.ndarray:
        return whitened @ self.factors[k % len(self)]

    def precision(self, k: int) -> np.ndarray:
        factor = self.factors[k % len(self)]
        return factor.T @ factor

    def conditional(self, k: int, gaps: Gaps) -> Conditional:
        precision = self.precision(k) + np.diag(~self.live)
        if self.flat is not None:
            precision += _FLAT_PRECISION * (self.flat.T @ self.flat)
        return Conditional(gaps, precision.diagonal(), precision)


def class_parts(start: int, stop: int, width: int) -> list[slice]:
    """Some classes, a few at a time, so that temporary matrices take bounded memory."""
    step = (1 << 18) // (width**2 or 1) or 1
    if start < stop <= start + step:
        return [slice(start, stop)]
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def _is_symmetric_and_bounded(matrix: np.ndarray) -> bool:
    bound = np.outer(root := np.sqrt(matrix.diagonal()), root)
    symmetric = np.abs(matrix - matrix.T) <= 1e-5 * bound + 1e-150
    return bool((symmetric & (np.abs(matrix) <= 1.001 * bound + 1e-150)).all())
