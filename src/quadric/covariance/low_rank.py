"""The scatter of fewer rows than features, kept as a factor R of few rows with S = RᵀR."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from quadric.covariance.base import Scatter
from quadric.covariance.full import FullScatter, SharedScatter
from quadric.covariance.linalg import RANK_TOLERANCE, principal_rows
from quadric.data.batch import Batch
from quadric.limits import MOST_WIDE_FEATURES, check_size
from quadric.passes.accumulate import Sums
from quadric.saved import Record, numbers, require


@dataclass(frozen=True, eq=False)
class LowRankScatter(Scatter):
    """The classes' factors, stacked in `values`, (r, d). Adding scatters stacks their factors.

    Attributes:
        sizes: (K,), how many of the rows are each class's.
        signs: (r,), −1 for a row whose outer product is taken away, during a removal only.
    """

    sizes: np.ndarray
    signs: np.ndarray

    name = "low_rank"
    most_features = MOST_WIDE_FEATURES
    factored = True

    @staticmethod
    def shape(classes: int, width: int) -> tuple[int, ...]:
        return 0, width

    @classmethod
    def zeros(cls, classes: int, width: int) -> LowRankScatter:
        cls.check_size(classes, width)
        return cls(np.zeros((0, width)), np.zeros(classes, np.intp), np.zeros(0))

    @classmethod
    def of(cls, batch: Batch, sums: Sums) -> LowRankScatter:
        """A class of n rows needs n − 1: a Householder reflection folds its last into the rest."""
        weights = batch.row_weights()
        order = np.flatnonzero(weights)
        order = order[np.argsort(batch.codes[order], kind="stable")]
        codes = batch.codes[order]
        is_last = np.append(codes[1:] != codes[:-1], True)[: len(codes)]
        sizes = np.bincount(codes[~is_last], minlength=len(batch.labels))
        scatter = cls(batch.rows.take(order[~is_last]), sizes, np.ones(sizes.sum()))
        last = order[is_last]
        last_rows = batch.rows.take(last)
        for k, row, weight in zip(codes[is_last], last_rows, weights[last], strict=True):
            root, factor = np.sqrt(weight / sums.weight[k]), scatter.factor(k)
            factor -= sums.shift[k]  # a row of the class, so that a constant gives exactly 0
            factor -= (sums.offset[k] + root * (row - sums.shift[k])) / (1 + root)
        if batch.weights is not None:
            scatter.values[:] *= np.sqrt(weights[order[~is_last], None])
        return scatter

    def factor(self, k: int) -> np.ndarray:
        """Class k's rows of `values`."""
        start = self.sizes[:k].sum()
        return self.values[start : start + self.sizes[k]]

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def work_with_gaps(self) -> int:
        return (200 + 4 * min(self.values.shape)) * self.values.shape[1]

    @property
    def diagonal(self) -> np.ndarray:
        result = np.empty((len(self.sizes), self.values.shape[1]))
        for line, (factor, signs) in zip(result, self._by_class(), strict=True):
            np.einsum("ij,ij->j", _signed(factor, signs), factor, out=line)
        return result

    def plus_outer(self, vectors: np.ndarray, weights: np.ndarray) -> Scatter:
        some = weights != 0
        roots = vectors[some] * np.sqrt(np.abs(weights[some, None]))
        return self + LowRankScatter(roots, some.astype(np.intp), np.sign(weights[some]))

    def plus_diagonal(self, extra: np.ndarray) -> Scatter:
        """A diagonal has no low rank. One more row of mixed signs adds it, and little else."""
        signs = np.random.default_rng(0).choice([-1, 1], extra.shape)
        return self.plus_outer(np.sqrt(extra) * signs, np.sign(extra.sum(axis=1)))

    def clear(self, constant: np.ndarray) -> None:
        for k in np.flatnonzero(constant.any(axis=1)).tolist():
            self.factor(k)[:, constant[k]] = 0

    def after_removal(self, changed: list[int], slack: float) -> LowRankScatter | None:
        factors = []
        for (factor, signs), diagonal in zip(self._by_class(), self.diagonal, strict=True):
            if (signs < 0).any():
                spread = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
                rest = _difference(factor[signs > 0] / spread, factor[signs < 0] / spread, slack)
                if rest is None:
                    return None
                factor = rest * spread
            factors.append(factor)
        return self._stacked(factors)

    def of_columns(self, columns: np.ndarray | list[int]) -> LowRankScatter:
        return replace(self, values=self.values.take(columns, axis=1))

    def of_classes(self, kept: np.ndarray | slice) -> LowRankScatter:
        chosen = np.zeros(len(self.sizes), bool)
        chosen[kept] = True
        rows = np.repeat(chosen, self.sizes)
        return LowRankScatter(self.values[rows], self.sizes[chosen], self.signs[rows])

    def placed(self, classes: int, where: np.ndarray) -> LowRankScatter:
        sizes, order = (
            np.zeros(classes, np.intp),
            np.argsort(where.repeat(self.sizes), kind="stable"),
        )
        sizes[where] = self.sizes
        return LowRankScatter(self.values[order], sizes, self.signs[order])

    def units(self, scale: np.ndarray) -> np.ndarray:
        return scale

    def along(self, directions: np.ndarray) -> np.ndarray:
        return replace(self, values=self.values @ directions).matrices()

    def matrices(self) -> np.ndarray:
        return self.kept_as(FullScatter).values

    def pooled_rows(self, columns: np.ndarray | list[int]) -> np.ndarray:
        return self.values[:, columns].T @ self.values

    def pooled(self) -> Scatter:
        return self.kept_as(SharedScatter)

    def kept_as(self, structure: type[Scatter]) -> Scatter:
        if structure is LowRankScatter:
            return self
        dense = structure.zeros(len(self.sizes), self.values.shape[1])
        parts = self._by_class() if structure.per_class else [(self.values, self.signs)]
        for matrix, (factor, signs) in zip(dense.values, parts, strict=True):
            np.matmul(_signed(factor, signs).T, factor, out=matrix)
        return dense

    def __add__(self, other: Scatter) -> Scatter:
        if not isinstance(other, LowRankScatter):
            return other + self
        self.check_size(len(self.sizes), self.values.shape[1], self.rank + other.rank)
        pairs = [
            part for pair in zip(self._by_class(), other._by_class(), strict=True) for part in pair
        ]
        values, signs = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
        return LowRankScatter(values, self.sizes + other.sizes, signs)

    def weighed(self, factors: np.ndarray) -> LowRankScatter:
        return replace(self, values=self.values * np.sqrt(factors).repeat(self.sizes)[:, None])

    def __mul__(self, factor: float) -> LowRankScatter:
        values = self.values * np.sqrt(abs(factor))
        return LowRankScatter(values, self.sizes, self.signs if factor >= 0 else -self.signs)

    def saved(self) -> Record:
        """Each factor is turned to its principal axes, which depend on the scatter alone."""
        turned = []
        for (factor, _), diagonal in zip(self._by_class(), self.diagonal, strict=True):
            scaled = factor / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
            turned.append(np.linalg.eigh(scaled @ scaled.T)[1].T @ factor)
        return {"structure": self.name, "scatter": np.concatenate(turned), "ranks": self.sizes}

    @classmethod
    def restored(cls, record: Record, classes: int, width: int) -> LowRankScatter:
        sizes = numbers(record, "ranks", (classes,), least=0).astype(np.intp)
        cls.check_size(classes, width, sizes.sum())
        values = numbers(record, "scatter", (sizes.sum(), width))
        require(np.isfinite(np.vdot(values, values)), "scatter")
        return cls(values, sizes, np.ones(len(values)))

    @classmethod
    def check_size(cls, classes: int, width: int, rank: float = 0) -> None:
        check_size(classes, width, cls.most_features, int(max(rank, 0)) * width)

    @classmethod
    def _stacked(cls, factors: list[np.ndarray]) -> LowRankScatter:
        values = np.concatenate(factors)
        return cls(values, np.array([*map(len, factors)]), np.ones(len(values)))

    def _by_class(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start, stop in pairwise([0, *np.cumsum(self.sizes).tolist()]):
            yield self.values[start:stop], self.signs[start:stop]


def _signed(factor: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return factor * signs[:, None] if (signs < 0).any() else factor


def _difference(whole: np.ndarray, part: np.ndarray, slack: float) -> np.ndarray | None:
    """A factor of wholeᵀ whole − partᵀ part, or None if that is negative beyond the slack."""
    values, axes = principal_rows(whole)
    inside = part @ axes.T
    rest, turn = np.linalg.eigh(np.diag(values) - inside.T @ inside)
    slack += RANK_TOLERANCE * values.max(initial=0)
    if np.square(part - inside @ axes).sum() > slack or rest.min(initial=0) < -slack:
        return None
    kept = rest > RANK_TOLERANCE * values.max(initial=0)
    return (turn[:, kept] * np.sqrt(rest[kept])).T @ axes
