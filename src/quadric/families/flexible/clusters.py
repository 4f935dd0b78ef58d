"""Centres among the normal scores: for bumps, and for the subclasses of each class."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.data.labels import by_class, locate
from quadric.lazy import cached
from quadric.saved import Record, numbers, positions, require

MOST_PARTS = 32
"""No class has more subclasses."""

FLAG_SPACING = 1.5
"""How many normal scores apart a flag's two values lie, for clustering."""

_ROWS_PER_BUMP, _LEAST_IN_A_BUMP = 4, 3
_ROWS_PER_PART, _LEAST_IN_A_PART, _MOST_SUBCLASSES = 25, 12, 640
_ROWS_PER_CENTRE = 10  # more than this hardly move a bump


@dataclass(frozen=True, eq=False)
class Bumps:
    """exp(−|axes × scores − centre|²) for each of the `centres` (b, d), with `axes` (d,)."""

    axes: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, axes: np.ndarray, most: int) -> Bumps:
        """For rows (n, d) in no particular order. A bump falls to 1/e at the median distance."""
        points = scores[: most * _ROWS_PER_CENTRE] * axes
        count = min(most, len(points) // _ROWS_PER_BUMP)
        centres = k_means(points, count, _LEAST_IN_A_BUMP, rounds=2)
        width = np.sqrt(np.median(_squared_distances(centres, points[:64].T)))
        width = width if width > 1e-6 else 1.0
        return cls(axes / width, centres / width)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """(b, n), for scores (d, n)."""
        slopes, squares, levels = self._expansion
        exponents = slopes @ scores
        exponents -= squares @ (scores * scores)
        exponents -= levels
        return np.exp(exponents, out=exponents)

    @cached
    def penalty(self) -> np.ndarray:
        """(b, b), the centres' own kernel matrix: a ridge on it asks for a smooth sum of bumps."""
        kernel = np.exp(-_squared_distances(self.centres, self.centres.T))
        return kernel + 1e-3 * np.eye(len(kernel))

    def saved(self) -> Record:
        """The bumps' record."""
        return {"axes": self.axes, "centres": self.centres}

    @classmethod
    def restored(cls, record: Record, width: int) -> Bumps:
        """The inverse of `saved`."""
        centres = numbers(record, "centres", (max(len(record["centres"]), 1), width))
        return cls(numbers(record, "axes", (width,)), centres)

    @cached
    def _expansion(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        levels = np.vecdot(self.centres, self.centres)[:, None]
        return 2 * self.centres * self.axes, self.axes**2, levels


@dataclass(frozen=True, eq=False)
class Subclasses:
    """A row is of the subclass whose centre is nearest among its class's. Other classes have one.

    Attributes:
        labels: The sample's classes.
        owners: (p,), each centre's class among them.
        centres: (p, d), of `axes` (d,) × the normal scores.
    """

    labels: np.ndarray
    owners: np.ndarray
    axes: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(
        cls, scores: np.ndarray, axes: np.ndarray, labels: np.ndarray, codes: np.ndarray, most: int
    ) -> Subclasses:
        """For rows (n, d) in no particular order."""
        most, owners = min(most, MOST_PARTS, _MOST_SUBCLASSES // len(labels)), []
        found = [np.empty((0, len(axes)))]
        for k, index in by_class(codes):
            if (count := min(most, len(index) // _ROWS_PER_PART)) > 1:
                found.append(k_means(scores[index] * axes, count, _LEAST_IN_A_PART, rounds=6))
                owners += [k] * len(found[-1])
        return cls(labels, np.array(owners, int), axes, np.vstack(found))

    def __bool__(self) -> bool:
        return bool(len(self.owners))

    def parts(self, scores: np.ndarray, labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Each row's subclass, as its class's code × `MOST_PARTS` + its place in the class."""
        parts, known = codes.astype(np.intp) * MOST_PARTS, locate(labels, self.labels)
        for k, index in by_class(codes):
            if len(centres := self.centres[self.owners == known[k]]):
                points = scores[:, index] * self.axes[:, None]
                parts[index] += _squared_distances(centres, points).argmin(axis=0)
        return parts

    def relabelled(self, labels: np.ndarray) -> Subclasses:
        """With the same classes spelled so."""
        return replace(self, labels=labels)

    def saved(self) -> Record:
        """The subclasses' record."""
        return {name: getattr(self, name) for name in ("labels", "owners", "axes", "centres")}

    @classmethod
    def restored(cls, record: Record, width: int) -> Subclasses:
        """The inverse of `saved`."""
        labels = record["labels"]
        owners = positions(record, "owners", len(labels))
        require(labels.ndim == 1 and np.bincount(owners).max(initial=0) <= MOST_PARTS, "owners")
        centres = numbers(record, "centres", (len(owners), width))
        return cls(labels, owners, numbers(record, "axes", (width,)), centres)


def k_means(points: np.ndarray, count: int, least: int, rounds: int) -> np.ndarray:
    """Lloyd's rounds from the first points. Each centre is the mean of at `least` that many."""
    centres, single = points[: max(count, 1)], points.astype(np.float32)
    for remaining in reversed(range(rounds)):
        closeness = single @ centres.T.astype(np.float32)
        closeness -= np.vecdot(centres, centres).astype(np.float32) / 2
        nearest = closeness.argmax(axis=1)
        order = np.argsort(nearest, kind="stable")
        starts = np.flatnonzero(np.diff(nearest[order], prepend=-1))
        sizes = np.diff(starts, append=len(points))
        centres = np.add.reduceat(points[order], starts) / sizes[:, None]
        centres = centres if remaining else centres[sizes >= least]
    return centres if len(centres) else points.mean(axis=0, keepdims=True)


def _squared_distances(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(b, n), for centres (b, d) and points (d, n)."""
    squares = np.vecdot(centres, centres)[:, None] + (points * points).sum(axis=0)
    return np.maximum(squares - 2 * centres @ points, 0)
