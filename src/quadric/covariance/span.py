"""Coordinates in which the covariances of a low-rank scatter are small.

The rows of the factors and the class means span few of the scaled features' dimensions. Outside
that span every regularised covariance is a multiple of I, so a row matters only through its
coordinates inside it and its distance from it.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from quadric.covariance.conditioning import Gaps
from quadric.covariance.linalg import RANK_TOLERANCE, principal_rows, significant
from quadric.covariance.low_rank import LowRankScatter
from quadric.lazy import cached


class Pattern(NamedTuple):
    """The `rows` that lack the same live `columns`, and the span's axes there: `inner` @ `outer`ᵀ.

    `outer` is (columns, t) with orthonormal columns, and `inner` is (m, t).
    """

    rows: np.ndarray
    columns: np.ndarray
    outer: np.ndarray
    inner: np.ndarray


class Span:
    """m orthonormal axes, along which the scaled pooled scatter is diagonal.

    A row's coordinates are those m, and then its distance from the span.

    Attributes:
        origin: (d,), in the user's units.
        inverse_scale: (d,), 0 for a feature that is not live.
        eigenvalues: (m + 1,), the pooled scatter along each coordinate.
        centres: (K, m + 1), the coordinates of the class means.
        outside: How many live dimensions the span leaves out.
        used: (m + 1,), which coordinates stand for any dimension.
        log_units: What the features' units add to a log-determinant.
    """

    def __init__(
        self,
        scatter: LowRankScatter,
        weight: float,
        origin: np.ndarray,
        apart: np.ndarray,
        live: np.ndarray,
        scale: np.ndarray,
    ) -> None:
        """For a scatter times `weight`, and scaled means `apart` (K, live) from the origin."""
        self.origin, self.live, self._sizes = origin, live, scatter.sizes
        self.inverse_scale = np.zeros(len(live))
        self.inverse_scale[live] = 1 / scale
        rank = len(scatter.values)
        rows = np.empty((rank + len(apart), len(live)))
        np.multiply(scatter.values, self.inverse_scale * np.sqrt(weight), out=rows[:rank])
        rows[rank:, ~live], rows[rank:, live] = 0, apart
        find = _through_the_rows if rank < len(scale) else _through_the_features
        values, self._mixing, self._basis, coordinates = find(rows, rank, live)
        self.outside = len(scale) - len(values)
        self.used = np.append(np.ones(len(values), bool), self.outside > 0)
        self.log_units = 2 * float(np.log(scale).sum())
        self.eigenvalues = np.append(values, 0.0)
        self._factors, self.centres = np.split(np.pad(coordinates, ((0, 0), (0, 1))), [rank])

    @property
    def work(self) -> float:
        """The multiply-adds that a row's coordinates take."""
        return self._basis.size

    @cached
    def of_classes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each class its scaled scatter's positive eigenvalues, and their vectors as rows."""
        edges = [0, *np.cumsum(self._sizes).tolist()]
        return [principal_rows(self._factors[start:stop]) for start, stop in pairwise(edges)]

    def along(self, scaled: np.ndarray) -> np.ndarray:
        """Scaled vectors (n, d) along the axes, (n, m + 1), with 0 for the last coordinate."""
        inside = scaled @ self._basis.T
        inside = inside if self._mixing is None else inside @ self._mixing.T
        return np.concatenate([inside, np.zeros((len(inside), 1))], axis=1)

    def back(self, coordinates: np.ndarray) -> np.ndarray:
        """The scaled vectors in the span that have these first m coordinates."""
        inside = coordinates[:, :-1]
        return (inside if self._mixing is None else inside @ self._mixing) @ self._basis

    def coordinates(self, block: np.ndarray) -> np.ndarray:
        """Of rows in the user's units, (n, m + 1). A row with a gap has NaN for them all."""
        scaled = block - self.origin
        scaled *= self.inverse_scale
        found = self.along(scaled)
        if self.outside:
            lengths = np.vecdot(scaled, scaled)
            rest = lengths - np.vecdot(found, found)
            found[:, -1] = np.sqrt(rest * (rest > RANK_TOLERANCE * lengths))
        return found

    def patterns(self, gaps: Gaps) -> list[Pattern]:
        """The span as each pattern of gaps sees it."""
        return [
            self._pattern(group.rows[group.pattern == at], columns[self.live[columns]])
            for group in gaps.groups
            for at, columns in enumerate(group.columns)
        ]

    def _pattern(self, rows: np.ndarray, columns: np.ndarray) -> Pattern:
        axes = self._basis[:, columns]
        axes = axes if self._mixing is None else self._mixing @ axes
        if len(columns) <= len(axes):
            return Pattern(rows, columns, np.eye(len(columns)), axes)
        outer = principal_rows(axes)[1].T
        return Pattern(rows, columns, outer, axes @ outer)


Axes = tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]
"""The eigenvalues; the axes as any mixing @ basis; the coordinates of the given rows."""


def _through_the_rows(rows: np.ndarray, rank: int, live: np.ndarray) -> Axes:
    """From the inner products of the first `rank` rows, and then of what the others add."""
    gram = rows @ rows.T
    values, vectors = significant(gram[:rank, :rank])
    within = np.pad(vectors / np.sqrt(values), ((0, len(rows) - rank), (0, 0))).T
    means = gram[rank:] @ within.T
    lengths, vectors = np.linalg.eigh(gram[rank:, rank:] - means @ means.T)
    kept = np.flatnonzero(lengths > 10 * RANK_TOLERANCE * gram[rank:, rank:].trace())
    kept = kept[::-1][: np.count_nonzero(live) - len(values)]
    remainders = np.eye(len(rows))[rank:] - means @ within
    mixing = np.vstack([within, (vectors[:, kept] / np.sqrt(lengths[kept])).T @ remainders])
    coordinates = gram @ mixing.T
    coordinates[:rank, len(values) :] = 0
    return np.append(values, np.zeros(len(kept))), mixing, rows, coordinates


def _through_the_features(rows: np.ndarray, rank: int, live: np.ndarray) -> Axes:
    """From the pooled scatter itself, which has no more features than the factors have rows."""
    values, vectors = np.linalg.eigh((rows[:rank].T @ rows[:rank])[np.ix_(live, live)])
    basis = np.zeros((len(values), len(live)))
    basis[:, live] = vectors.T
    return np.maximum(values, 0), None, basis, rows @ basis.T
