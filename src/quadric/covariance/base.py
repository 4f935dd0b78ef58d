"""What each structure provides: a scatter, which adds, and a factorised covariance."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from quadric.covariance.conditioning import Conditional, Gaps
from quadric.covariance.marginals import Marginals
from quadric.data.batch import Batch
from quadric.lazy import cached
from quadric.limits import check_size
from quadric.passes.accumulate import Sums
from quadric.passes.distances import FAR, Distances
from quadric.saved import Record, numbers, require


@dataclass(frozen=True, eq=False)
class Scatter(ABC):
    """Σ w (x − mean)(x − mean)ᵀ for K classes in d features, as far as the structure keeps it."""

    values: np.ndarray

    name: ClassVar[str]
    most_features: ClassVar[int]
    correlated: ClassVar[bool] = True
    per_class: ClassVar[bool] = True
    factored: ClassVar[bool] = False
    """Whether `values` are the rows of a factor R with S = RᵀR, so that no d × d matrix is made."""

    @staticmethod
    @abstractmethod
    def shape(classes: int, width: int) -> tuple[int, ...]:
        """The shape of `values`."""

    @property
    @abstractmethod
    def diagonal(self) -> np.ndarray:
        """(K, d), or (1, d) if the classes share one scatter."""

    @abstractmethod
    def plus_outer(self, vectors: np.ndarray, weights: np.ndarray) -> Scatter:
        """With each class's weight × v vᵀ added, perhaps in place. The weights share one sign."""

    @abstractmethod
    def plus_diagonal(self, extra: np.ndarray) -> Scatter:
        """The scatter with `extra` added to its `diagonal`."""

    @abstractmethod
    def clear(self, constant: np.ndarray) -> None:
        """Set to 0, in place, the features where `constant`, shaped as `diagonal`, is true."""

    @abstractmethod
    def after_removal(self, changed: list[int], slack: float) -> Self | None:
        """This difference as a scatter, or None if no rows could have it, give or take `slack`."""

    @abstractmethod
    def of_columns(self, columns: np.ndarray | list[int]) -> Self:
        """The scatter of the features at these positions."""

    @abstractmethod
    def units(self, scale: np.ndarray) -> np.ndarray:
        """What divides `values` when each feature is divided by its `scale`."""

    @abstractmethod
    def along(self, directions: np.ndarray) -> np.ndarray:
        """The scatter matrices of rows @ `directions` (d, m)."""

    @abstractmethod
    def matrices(self) -> np.ndarray:
        """The scatter written out, (K, d, d) or (1, d, d). Too large a one is refused."""

    @abstractmethod
    def pooled_rows(self, columns: np.ndarray | list[int]) -> np.ndarray:
        """Those features' rows of the scatter summed over the classes, (len(columns), d)."""

    @classmethod
    def check_size(cls, classes: int, width: int, rank: float = 0) -> None:
        """Refuse statistics that are past a limit. A factor of them would have `rank` rows."""
        check_size(classes, width, cls.most_features, math.prod(cls.shape(classes, width)))

    @classmethod
    def zeros(cls, classes: int, width: int) -> Self:
        """The scatter of no rows."""
        cls.check_size(classes, width)
        return cls(np.zeros(cls.shape(classes, width)))

    @classmethod
    def of(cls, batch: Batch, sums: Sums) -> Scatter:
        """The scatter of a batch, from the sums of a pass that kept `products` matrices."""
        return cls(sums.products).plus_outer(sums.offset, -sums.weight)

    @classmethod
    def products(cls, classes: int) -> int:
        """How many d × d matrices a pass over rows must add up."""
        return cls.shape(classes, 1)[0] * cls.correlated

    @property
    def count(self) -> int:
        """How many scatters this holds: one for each class, or one that they share."""
        return len(self.values)

    @property
    def rank(self) -> float:
        """The number of rows in its factor, if it is `factored`."""
        return len(self.values) if self.factored else math.inf

    @property
    def work_with_gaps(self) -> int:
        """About how many multiply-adds it takes to score a row with gaps under one class."""
        return 200 * self.values.shape[-1] + self.values[0].size

    def kept_as(self, structure: type[Scatter]) -> Scatter:
        """In that structure, as far as this one can turn into it."""
        return self

    def saved(self) -> Record:
        """Its fields in the record of the moments."""
        return {"structure": self.name, "scatter": self.values}

    @classmethod
    def restored(cls, record: Record, classes: int, width: int) -> Self:
        """The inverse of `saved`."""
        scatter = cls(numbers(record, "scatter", cls.shape(classes, width)))
        require(scatter.is_plausible(), "scatter")
        return scatter

    def is_plausible(self) -> bool:
        """A quick check of a scatter that was read from a file."""
        return bool((self.diagonal >= 0).all())

    def pooled(self) -> Scatter:
        """The scatter with one matrix for all classes, if it has matrices."""
        return self

    def gathered(self, values: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
        """Values of each class as those of each scatter: `reduce`d, if the classes share one."""
        return values

    def of_classes(self, kept: np.ndarray | slice) -> Self:
        """Some of the classes. If they share one scatter, the others must be empty."""
        return type(self)(self.values[kept])

    def placed(self, classes: int, where: np.ndarray) -> Self:
        """These classes at positions `where` among that many, the others without rows."""
        wider = self.zeros(classes, self.values.shape[-1])
        wider.values[where] = self.values
        return wider

    def __add__(self, other: Scatter) -> Scatter:
        """Of two structures, the sum has the one that both can turn into."""
        other = other.kept_as(type(self))
        return type(other)(self.kept_as(type(other)).values + other.values)

    def weighed(self, factors: np.ndarray) -> Self:
        """Each scatter multiplied by its own positive factor."""
        return type(self)((self.values.T * factors).T)

    def __mul__(self, factor: float) -> Self:
        return type(self)(self.values * factor)


@dataclass(frozen=True, eq=False)
class Covariance(ABC):
    """The factorised covariances of K classes, or one that they share.

    Attributes:
        factors: Each L with L Σ Lᵀ = I, in the structure's own shape; 0 where not `live`.
        log_determinants: (K,) or (1,), each ln|Σ|.
        live: (d,), the features that vary.
        flat: (r, d), directions in which no row varied. They have unit variance in every class,
            which cancels between classes.
    """

    factors: np.ndarray
    log_determinants: np.ndarray
    live: np.ndarray
    flat: np.ndarray | None = None

    @abstractmethod
    def whiten(self, k: int, residuals: np.ndarray) -> np.ndarray:
        """Rows less a centre, in the coordinates where class k has unit covariance."""

    @abstractmethod
    def slopes(self, k: int, whitened: np.ndarray) -> np.ndarray:
        """Linear forms of class k's whitened coordinates, as linear forms of the features."""

    @abstractmethod
    def precision(self, k: int) -> np.ndarray:
        """Class k's Σ⁻¹, (d, d), with 0 where not `live`."""

    @abstractmethod
    def conditional(self, k: int, gaps: Gaps) -> Conditional:
        """The law of the gaps under class k."""

    @classmethod
    def of_scaled(
        cls,
        factors: np.ndarray,
        log_determinants: np.ndarray,
        live: np.ndarray,
        scale: np.ndarray,
        flat: np.ndarray | None = None,
    ) -> Self:
        """From `factors` (overwritten) that were found for the live features divided by `scale`."""
        factors /= scale
        if len(scale) < len(live):
            at, axes = np.flatnonzero(live), factors.ndim - 1
            wide = np.zeros((len(factors), *[len(live)] * axes))
            wide[np.ix_(np.arange(len(factors)), *[at] * axes)] = factors
            factors, flat = wide, None if flat is None else flat @ np.eye(len(live))[at]
        return cls(factors, log_determinants + 2 * np.log(scale).sum(), live, flat)

    def __len__(self) -> int:
        return len(self.factors)

    @cached
    def rank(self) -> int:
        """The number of dimensions in which rows vary."""
        return int(np.count_nonzero(self.live)) - (0 if self.flat is None else len(self.flat))

    @cached
    def steepness(self) -> np.ndarray:
        """(d,), about how many standard deviations one unit of each feature is, at the least."""
        return np.abs(self.factors).reshape(len(self), -1, len(self.live)).max(axis=1).min(axis=0)

    def solve(self, k: int, residuals: np.ndarray) -> np.ndarray:
        """Σ⁻¹ r for each row r, under class k."""
        return self.slopes(k, self.whiten(k, residuals))

    def precision_diagonal(self, k: int) -> np.ndarray:
        """The diagonal of class k's Σ⁻¹."""
        return np.square(self.factors[k % len(self)]).reshape(-1, len(self.live)).sum(axis=0)

    def distances(self, centres: np.ndarray) -> Distances:
        """What measures rows' squared distances from the classes' `centres`."""
        return Distances(centres, self.factors)

    def marginals(self, distances: Distances) -> Marginals | None:
        """What measures many rows with gaps at once, if it can for the classes of these."""
        return Marginals(distances) if self.flat is None and distances.separation <= FAR else None

    @property
    def reduced(self) -> tuple[np.ndarray, Covariance] | None:
        """If it was made in fewer coordinates: its classes' centres and covariances in those."""
        return None

    def of_classes(self, chosen: list[int]) -> Self:
        """The covariances of some of the classes."""
        chosen = chosen if len(self) > 1 else [0]
        factors, log_determinants = self.factors[chosen], self.log_determinants[chosen]
        return replace(self, factors=factors, log_determinants=log_determinants)

    def widened(self, widening: np.ndarray) -> Self:
        """Each covariance multiplied by its `widening`."""
        factors = (self.factors.T / np.sqrt(widening)).T
        log_determinants = self.log_determinants + self.rank * np.log(widening)
        return replace(self, factors=factors, log_determinants=log_determinants)

    def observed_rank(self, gaps: Gaps) -> np.ndarray:
        """The number of dimensions in which each row is observed."""
        lost = np.bincount(gaps.rows[self.live[gaps.columns]], minlength=len(gaps.missing))
        observed = np.count_nonzero(self.live) - lost
        if self.flat is not None:
            # Each relation among the columns costs a dimension, unless a gap breaks it.
            broken = np.linalg.matrix_rank(self.relations * gaps.missing[:, None, :], rtol=1e-6)
            observed = observed - len(self.flat) + broken
        return observed

    @cached
    def relations(self) -> np.ndarray:
        """`flat` without the features' units, and with exact zeros in uninvolved columns."""
        assert self.flat is not None
        scaled = self.flat / np.where(self.live, self.steepness, 1.0)
        return np.where(np.abs(scaled) > 1e-6 * np.abs(scaled).max(), scaled, 0.0)
