"""Covariances that are a diagonal plus a low rank, in a span's coordinates and in the features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from quadric.covariance.base import Covariance
from quadric.covariance.conditioning import Conditional, Gaps
from quadric.covariance.full import FullScatter
from quadric.covariance.linalg import principal_rows
from quadric.covariance.span import Pattern, Span
from quadric.data.device import HOST, Array, Device, to_host
from quadric.data.labels import by_class
from quadric.lazy import cached
from quadric.passes.score import Distances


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


@dataclass(frozen=True, eq=False, kw_only=True)
class LowRankCovariance(Covariance):
    """In the features: the `inner` covariance of a `span`'s coordinates."""

    span: Span
    inner: Woodbury
    centres: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, span: Span, inner: Woodbury) -> LowRankCovariance:
        """The covariance of the features themselves, about the span's own centres."""
        return cls(
            inner.factors,
            inner.log_determinants,
            span.live,
            span=span,
            inner=inner,
            centres=span.centres,
        )

    def reduced(self, centres: np.ndarray) -> tuple[np.ndarray, Covariance]:
        return self.centres, self.inner

    @cached
    def steepness(self) -> np.ndarray:
        return self.span.inverse_scale * self.factors.max(axis=1).min()

    def solve(self, k: int, residuals: np.ndarray) -> np.ndarray:
        scale = self.span.inverse_scale
        return self._extended(self.inner.solve, k, 2, residuals * scale) * scale

    def whiten(self, k: int, residuals: np.ndarray) -> np.ndarray:
        return self._extended(self.inner.whiten, k, 1, residuals * self.span.inverse_scale)

    def slopes(self, k: int, whitened: np.ndarray) -> np.ndarray:
        return self._extended(self.inner.slopes, k, 1, whitened) * self.span.inverse_scale

    def precision(self, k: int) -> np.ndarray:
        FullScatter.check_size(1, len(self.live))
        return self.solve(k, np.eye(len(self.live)))

    def precision_diagonal(self, k: int) -> np.ndarray:
        outside, identity = self.factors[k % len(self), -1] ** 2, np.eye(len(self.span.used))
        excess = self.span.back(self.inner.precision(k) - outside * identity)
        inside = np.einsum("ij,ij->j", excess[:-1], self.span.back(identity[:-1]))
        return (outside + inside) * self.span.inverse_scale**2

    def conditional(self, k: int, gaps: Gaps) -> Conditional:
        return _LowRankConditional(gaps, self, k)

    def distances(self, centres: np.ndarray) -> Distances:
        return _SpanDistances(centres, self)

    def of_classes(self, chosen: list[int]) -> Self:
        inner, centres = self.inner.of_classes(chosen), self.centres[chosen]
        return replace(super().of_classes(chosen), inner=inner, centres=centres)

    def widened(self, widening: np.ndarray) -> Self:
        return replace(super().widened(widening), inner=self.inner.widened(widening))

    def _extended(self, inside: Any, k: int, power: int, scaled: np.ndarray) -> np.ndarray:
        """A map of the span's coordinates, extended by the outside's factor to that `power`."""
        outside, vectors = self.factors[k % len(self), -1] ** power, np.atleast_2d(scaled)
        coordinates = self.span.along(vectors)
        result = self.span.back(inside(k, coordinates) - outside * coordinates)
        result += outside * vectors
        return result.reshape(scaled.shape)


class _SpanDistances(Distances):
    """Distances of rows in the features, measured in the span's coordinates on the host."""

    def __init__(self, centres: np.ndarray, covariance: LowRankCovariance) -> None:
        self.centres, self._covariance = centres, covariance
        self._inner = covariance.inner.distances(covariance.centres)
        self.shared, self.work = self._inner.shared, covariance.span.work / 8 + self._inner.work

    def __call__(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        coordinates = self._covariance.span.coordinates(to_host(device.widen(block)))
        return device.put(self._inner(coordinates))

    @cached
    def whitened_centres(self) -> np.ndarray:
        """For a shared covariance."""
        return self._covariance.span.back(self._inner.whitened_centres)

    @cached
    def separation(self) -> float:
        return self._inner.separation


class _LowRankConditional(Conditional):
    """For each pattern of gaps, P_mm = p (I − QQᵀ) + Q B Qᵀ with a small B, and p as outside."""

    def __init__(self, gaps: Gaps, covariance: LowRankCovariance, k: int) -> None:
        self._missing, self._span, self._inner, self._k = (
            gaps.missing,
            covariance.span,
            covariance.inner,
            k,
        )
        self._outside = float(covariance.factors[k % len(covariance), -1] ** 2)
        self._patterns = [each for each in self._span.patterns(gaps) if len(each.columns)]
        self._excess = [
            self._beyond_outside(np.pad(each.inner.T, ((0, 0), (0, 1)))) for each in self._patterns
        ]
        self._blocks = [
            excess[:, :-1] @ each.inner + self._outside * np.eye(len(excess))
            for each, excess in zip(self._patterns, self._excess, strict=True)
        ]

    def fill(self, residuals: np.ndarray) -> np.ndarray:
        filled, scale = np.where(self._missing, 0.0, residuals), self._span.inverse_scale
        coordinates = self._span.along(filled * scale)
        for (rows, columns, outer, _), excess, block in self._each():
            steps = outer @ np.linalg.solve(block, excess @ coordinates[rows].T)
            filled[np.ix_(rows, columns)] = -steps.T / scale[columns]
        return filled

    def log_determinants(self) -> np.ndarray:
        result = np.zeros(len(self._missing))
        for (rows, columns, _, _), _, block in self._each():
            rest = (len(columns) - len(block)) * np.log(self._outside or 1)
            units = 2 * np.log(self._span.inverse_scale[columns]).sum()
            result[rows] = np.linalg.slogdet(block)[1] + rest + units
        return result

    def variances(self) -> np.ndarray:
        result = self._missing * 1.0
        for (rows, columns, outer, _), _, block in self._each():
            inside = np.vecdot(outer, np.linalg.solve(block, outer.T).T)
            rest = (1 - np.vecdot(outer, outer)) / (self._outside or np.inf)
            result[np.ix_(rows, columns)] = (inside + rest) / self._span.inverse_scale[columns] ** 2
        return result

    def _beyond_outside(self, coordinates: np.ndarray) -> np.ndarray:
        return self._inner.solve(self._k, coordinates) - self._outside * coordinates

    def _each(self) -> zip[tuple[Pattern, np.ndarray, np.ndarray]]:
        return zip(self._patterns, self._excess, self._blocks, strict=True)
