"""Covariances that are a diagonal plus a low rank, in a span's coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quadric.covariance.base import Covariance
from quadric.covariance.conditioning import Conditional, Gaps
from quadric.covariance.linalg import principal_rows
from quadric.covariance.span import Span
from quadric.data.device import HOST, Array, Device
from quadric.data.labels import by_class
from quadric.lazy import cached
from quadric.passes.distances import Distances


@dataclass(frozen=True, eq=False, kw_only=True)
class Woodbury(Covariance):
    """In a span's coordinates. Diagonal `factors` whiten all but a few directions of each class.

    Attributes:
        axes: For each class those directions, as orthonormal rows.
        shrinks: For each class what whitening then multiplies by along its axes, in (0, 1].
        outside: The number of dimensions that the last coordinate stands for.
    """

    axes: Sequence[np.ndarray]
    shrinks: Sequence[np.ndarray]
    outside: int

    @classmethod
    def of(cls, span: Span, diagonals: np.ndarray, own: np.ndarray) -> Woodbury:
        """For Σ_k = diag(`diagonals`_k) + `own`_k × the scatter of class k."""
        factors = span.used / np.sqrt(np.where(span.used, diagonals, 1.0))
        axes, shrinks = [np.empty((0, len(span.used)))] * len(own), [np.empty(0)] * len(own)
        for k in np.flatnonzero(own).tolist():
            values, axes[k] = span.of_classes[k]
            if np.ptp(diagonals[k]):
                values, axes[k] = principal_rows(np.sqrt(values)[:, None] * axes[k] * factors[k])
            else:
                values = values / diagonals[k, 0]
            shrinks[k] = 1 / np.sqrt(1 + own[k] * values)
        return cls._with_volumes(span, factors, axes, shrinks)

    @classmethod
    def sum_of(cls, span: Span, parts: Sequence[Woodbury], weights: np.ndarray) -> Woodbury:
        """The covariances whose precisions are the weighted sums of the parts'."""
        pairs = list(zip(parts, weights, strict=True))
        factors = np.sqrt(sum(weight * part.factors**2 for part, weight in pairs))
        axes, shrinks = [], []
        for k, factor in enumerate(factors):
            corrections = np.concatenate([p.correction(k) * np.sqrt(w) for p, w in pairs])
            values, directions = principal_rows(corrections / np.where(span.used, factor, 1.0))
            axes.append(directions)
            shrinks.append(np.sqrt(np.maximum(1 - values, 1e-16)))
        return cls._with_volumes(span, factors, axes, shrinks)

    @classmethod
    def _with_volumes(
        cls, span: Span, factors: np.ndarray, axes: list[np.ndarray], shrinks: list[np.ndarray]
    ) -> Woodbury:
        logs = np.log(np.where(span.used, factors, 1.0))
        volumes = logs[:, :-1].sum(axis=1) + span.outside * logs[:, -1]
        volumes += [np.log(each).sum() for each in shrinks]
        return cls(
            factors,
            span.log_units - 2 * volumes,
            span.used,
            axes=axes,
            shrinks=shrinks,
            outside=span.outside,
        )

    @cached
    def rank(self) -> int:
        return len(self.live) - 1 + self.outside

    def correction(self, k: int) -> np.ndarray:
        """U in Σ⁻¹ = diag(factors²) − UᵀU."""
        k %= len(self)
        return np.sqrt(1 - self.shrinks[k] ** 2)[:, None] * self.axes[k] * self.factors[k]

    def whiten(self, k: int, residuals: np.ndarray) -> np.ndarray:
        return self._shrunk(k % len(self), residuals * self.factors[k % len(self)])

    def slopes(self, k: int, whitened: np.ndarray) -> np.ndarray:
        return self._shrunk(k % len(self), whitened) * self.factors[k % len(self)]

    def precision(self, k: int) -> np.ndarray:
        correction = self.correction(k)
        return np.diag(self.factors[k % len(self)] ** 2) - correction.T @ correction

    def conditional(self, k: int, gaps: Gaps) -> Conditional:
        raise NotImplementedError("A span's coordinates have no gaps; features have.")

    def distances(self, centres: np.ndarray) -> Distances:
        return _CorrectedDistances(centres, self)

    def of_classes(self, chosen: list[int]) -> Self:
        chosen = chosen if len(self) > 1 else [0]
        axes, shrinks = [self.axes[k] for k in chosen], [self.shrinks[k] for k in chosen]
        return replace(super().of_classes(chosen), axes=axes, shrinks=shrinks)

    def _shrunk(self, k: int, vectors: np.ndarray) -> np.ndarray:
        if not len(axes := self.axes[k]):
            return vectors
        return vectors - (vectors @ axes.T * (1 - self.shrinks[k])) @ axes


class _CorrectedDistances(Distances):
    """|D_k (x − centre_k)|² − |U_k (x − centre_k)|², on the host."""

    def __init__(self, centres: np.ndarray, covariance: Woodbury) -> None:
        super().__init__(centres, covariance.factors)
        self._covariance = covariance
        self.work += sum(each.size for each in covariance.axes) / 4

    def __call__(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        distances = super().__call__(block, HOST, cells)
        for classes, starts, corrections, offsets in self._stacks:
            products = corrections @ block.T
            products -= offsets
            distances[classes] -= np.add.reduceat(np.square(products, out=products), starts)
        return np.abs(distances, out=distances)

    @cached
    def _stacks(self) -> Sequence[tuple[np.ndarray, ...]]:
        """Several classes' U at a time, for products large enough for BLAS."""
        sizes = np.array([len(each) for each in self._covariance.axes])
        corrected, stacks = np.flatnonzero(sizes), []
        for _, index in by_class(np.cumsum(sizes[corrected]) >> 9) if len(corrected) else ():
            classes = corrected[index]
            each = [self._covariance.correction(k) for k in classes]
            offsets = np.concatenate(
                [u @ self.centres[k] for k, u in zip(classes, each, strict=True)]
            )
            starts = np.cumsum(sizes[classes]) - sizes[classes]
            stacks.append((classes, starts, np.concatenate(each), offsets[:, None]))
        return stacks
