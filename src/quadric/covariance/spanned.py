"""A covariance of a span's coordinates as one of the features, with their distances and gaps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from quadric.covariance.base import Covariance
from quadric.covariance.conditioning import Conditional, Gaps
from quadric.covariance.full import FullScatter
from quadric.covariance.span import Pattern, Span
from quadric.covariance.woodbury import Woodbury
from quadric.data.device import HOST, Array, Device, to_host
from quadric.lazy import cached
from quadric.passes.distances import Distances


@dataclass(frozen=True, eq=False, kw_only=True)
class LowRankCovariance(Covariance):
    """In the features: the `inner` covariance of a `span`'s coordinates.

    The span holds the classes' `centres`, and knows their coordinates exactly. So this covariance
    goes with those centres only.
    """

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

    @property
    def reduced(self) -> tuple[np.ndarray, Covariance]:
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

    def marginals(self, distances: Distances) -> None:
        """The features have no matrix of precisions to look gaps up in."""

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
        self._patterns = [each for each in gaps.derived(self._span.patterns) if len(each.columns)]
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
